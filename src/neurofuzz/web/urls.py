"""Every address, with who may use it."""

from django.contrib.auth.views import LogoutView

from neurofuzz.web import downloads, submissions
from neurofuzz.web.actions import files as file_actions
from neurofuzz.web.actions import jobs as job_actions
from neurofuzz.web.actions import projects as project_actions
from neurofuzz.web.actions import targets as target_actions
from neurofuzz.web.actions import uploads
from neurofuzz.web.api import views as api
from neurofuzz.web.errors import API_PREFIX
from neurofuzz.web.models import TargetRecord, Token
from neurofuzz.web.pages import accounts, evidence, files, jobs, projects, targets
from neurofuzz.web.routing import Access, Handler, on_record, route

ANYONE, SIGNED_IN, ADMINISTRATOR = Access
VIEWER, EDITOR, OWNER = (project_actions.ROLES[name] for name in ("viewer", "editor", "owner"))
PROJECT = "projects/<uuid:project>"
FILE, TARGET, JOB = f"{PROJECT}/files/<int:file>", f"{PROJECT}/targets/<int:target>", f"{PROJECT}/jobs/<int:job>"

handler400 = "neurofuzz.web.errors.bad_request"
handler404 = "neurofuzz.web.errors.not_found"
handler500 = "neurofuzz.web.errors.server_error"

_ACCOUNTS = [
    route("sign-in", "sign-in", get=(ANYONE, accounts.sign_in), post=(ANYONE, accounts.sign_in)),
    route("sign-out", "sign-out", post=(SIGNED_IN, LogoutView.as_view(next_page="sign-in"))),
    route("setup/<str:key>", "setup", get=(ANYONE, accounts.setup), post=(ANYONE, accounts.setup)),
    route("welcome/<int:person>/<str:key>", "welcome", get=(ANYONE, accounts.welcome), post=(ANYONE, accounts.welcome)),
    route("unsent/<str:key>", "unsent", get=(SIGNED_IN, submissions.send_again)),
    route("account", "account", get=(SIGNED_IN, accounts.account), post=(SIGNED_IN, accounts.change_password)),
    route("account/tokens", "tokens", get=(SIGNED_IN, accounts.account), post=(SIGNED_IN, accounts.new_token)),
    route("account/tokens/<int:token>/revoke", "revoke", post=(SIGNED_IN, on_record(Token.delete, "account"))),
    route("people", "people", get=(ADMINISTRATOR, accounts.people), post=(ADMINISTRATOR, accounts.invite)),
    route("people/<int:person>/link", "new-link", post=(ADMINISTRATOR, accounts.people)),
    route("people/<int:person>/access", "access", post=(ADMINISTRATOR, accounts.set_access)),
]
_PAGES = [
    route("", "projects", get=(SIGNED_IN, projects.listing), post=(SIGNED_IN, projects.create)),
    route("queue", "queue", get=(SIGNED_IN, jobs.queue)),
    route(PROJECT, "project", get=(VIEWER, projects.overview)),
    route(f"{PROJECT}/settings", "settings", get=(VIEWER, projects.settings), post=(OWNER, projects.change)),
    route(f"{PROJECT}/delete", "delete-project", post=(OWNER, projects.delete)),
    route(f"{PROJECT}/members", "members", post=(OWNER, projects.set_member)),
    route(f"{PROJECT}/members/<int:member>", "member", post=(OWNER, projects.set_member)),
    route(f"{PROJECT}/members/<int:member>/remove", "remove-member", post=(OWNER, projects.remove_member)),
    route(f"{PROJECT}/files", "files", get=(VIEWER, files.listing)),
    route(FILE, "folder", get=(VIEWER, files.folder), post=(EDITOR, files.remove_from_folder)),
    route(f"{FILE}/download", "file", get=(VIEWER, downloads.file)),
    route(f"{FILE}/delete", "delete-file", post=(EDITOR, on_record(file_actions.delete, "files"))),
    route(f"{PROJECT}/uploads", "uploads", post=(EDITOR, files.upload)),
    route(f"{PROJECT}/demo", "demo", post=(EDITOR, on_record(uploads.receive_demo, "project", by_user=True))),
    route(f"{PROJECT}/targets", "targets", post=(EDITOR, targets.create)),
    route(TARGET, "target", get=(VIEWER, targets.form), post=(EDITOR, targets.save_form)),
    route(f"{TARGET}/source", "source", get=(VIEWER, targets.source), post=(EDITOR, targets.save_source)),
    route(f"{TARGET}/dry-run", "dry-run", get=(VIEWER, targets.dry_run)),
    route(f"{TARGET}/export", "export", get=(VIEWER, downloads.target)),
    route(f"{TARGET}/copy", "copy-target", post=(EDITOR, on_record(target_actions.copy, by_user=True))),
    route(f"{TARGET}/delete", "delete-target", post=(EDITOR, on_record(TargetRecord.delete, "project"))),
    route(f"{TARGET}/start", "start", get=(EDITOR, jobs.new), post=(EDITOR, jobs.start)),
    route(JOB, "job", get=(VIEWER, jobs.page)),
    route(f"{JOB}/progress", "progress", get=(VIEWER, jobs.page)),
    route(f"{JOB}/cancel", "cancel", post=(EDITOR, on_record(job_actions.cancel))),
    route(f"{JOB}/resume", "resume", post=(EDITOR, on_record(job_actions.resume))),
    route(f"{JOB}/delete", "delete-job", post=(EDITOR, on_record(job_actions.delete, "project"))),
    route(f"{JOB}/findings", "findings", get=(VIEWER, evidence.findings)),
    route(f"{JOB}/findings/<int:test>", "finding", get=(VIEWER, evidence.finding)),
    route(f"{JOB}/compare", "compare", get=(VIEWER, evidence.compare)),
    route(f"{JOB}/report", "report", get=(VIEWER, downloads.report)),
    route(f"{JOB}/downloads/<str:name>", "download", get=(VIEWER, downloads.result)),
]
_SHOW = on_record()
_API: dict[str, dict[str, Handler]] = {
    "projects": {"get": (SIGNED_IN, api.own_projects), "post": (SIGNED_IN, api.save_project)},
    "queue": {"get": (SIGNED_IN, api.queue)},
    PROJECT: {
        "get": (VIEWER, _SHOW),
        "put": (OWNER, api.save_project),
        "delete": (OWNER, on_record(project_actions.delete)),
    },
    f"{PROJECT}/members": {"get": (VIEWER, api.listing("members")), "post": (OWNER, api.set_member)},
    f"{PROJECT}/members/<int:member>": {"delete": (OWNER, on_record(project_actions.remove_member))},
    f"{PROJECT}/files": {"get": (VIEWER, api.listing("files", "name"))},
    FILE: {"get": (VIEWER, downloads.file), "delete": (EDITOR, on_record(file_actions.delete))},
    f"{FILE}/contents": {"get": (VIEWER, api.contents), "delete": (EDITOR, api.remove_from_folder)},
    f"{PROJECT}/uploads": {"post": (EDITOR, api.create_upload)},
    f"{PROJECT}/uploads/<int:upload>": {"get": (VIEWER, _SHOW)},
    f"{PROJECT}/demo": {"post": (EDITOR, on_record(uploads.receive_demo, by_user=True))},
    f"{PROJECT}/targets": {"get": (VIEWER, api.listing("targets")), "post": (EDITOR, api.create_target)},
    TARGET: {
        "get": (VIEWER, _SHOW),
        "put": (EDITOR, api.change_target),
        "delete": (EDITOR, on_record(TargetRecord.delete)),
    },
    f"{PROJECT}/jobs": {"get": (VIEWER, api.listing("jobs", "-pk"))},
    f"{TARGET}/jobs": {"post": (EDITOR, api.start_job)},
    JOB: {"get": (VIEWER, _SHOW), "delete": (EDITOR, on_record(job_actions.delete))},
    f"{JOB}/cancel": {"post": (EDITOR, on_record(job_actions.cancel))},
    f"{JOB}/resume": {"post": (EDITOR, on_record(job_actions.resume))},
    f"{JOB}/findings": {"get": (VIEWER, api.findings)},
    f"{JOB}/findings/<int:test>": {"get": (VIEWER, api.finding)},
    f"{JOB}/compare": {"get": (VIEWER, api.compare)},
    f"{JOB}/downloads/<str:name>": {"get": (VIEWER, downloads.result)},
}
urlpatterns = [*_ACCOUNTS, *_PAGES, *(route(API_PREFIX + pattern, "api", **_API[pattern]) for pattern in _API)]
