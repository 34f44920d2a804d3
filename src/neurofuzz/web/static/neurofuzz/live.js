// Keeps each [data-poll] element up to date, for as long as the server's copy of it asks to be.
// Someone waits for a check, while many may watch a job for hours.
const PAUSE_MS = 2000, CHECK_PAUSE_MS = 700;

function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time[datetime]")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  }
}

// Replacing it would close a menu or a file dialog, or lose a selection or a click.
function isInUse(element) {
  const selection = getSelection();
  return (
    element.querySelector("details[open], [data-sent], :active, input[type=file]:focus") ||
    (!selection.isCollapsed && element.contains(selection.anchorNode))
  );
}

async function fetched(element) {
  const response = await fetch(element.dataset.poll, { signal: AbortSignal.timeout(20000) });
  if (response.status >= 500) throw new Error(response.statusText);
  return new DOMParser().parseFromString(await response.text(), "text/html").getElementById(element.id);
}

async function follow(element) {
  const offline = document.getElementById("offline");
  while (element.dataset.poll) {
    await new Promise((resume) => setTimeout(resume, element.querySelector(".spinner-border") ? CHECK_PAUSE_MS : PAUSE_MS));
    if (document.hidden) continue;
    const fresh = await fetched(element).catch(() => undefined);
    offline.hidden = fresh !== undefined;
    if (fresh === undefined) continue;
    // It is gone, or the buttons around it are out of date.
    const isOutdated = fresh === null || fresh.dataset.state !== element.dataset.state;
    if (isOutdated && !document.querySelector("[data-unsaved]")) return location.reload();
    if (fresh === null) return;
    if (isInUse(element)) continue;
    const focused = [...element.querySelectorAll("a, button, summary")].indexOf(document.activeElement);
    showLocalTimes(fresh);
    element.replaceWith(fresh);
    fresh.querySelectorAll("a, button, summary")[focused]?.focus({ preventScroll: true });
    element = fresh;
  }
}

function linkSites(figure) {
  const names = JSON.parse(figure.dataset.sites);
  figure.querySelectorAll(".tip").forEach((mark, index) => {
    mark.classList.toggle("chosen", names[index] === figure.dataset.chosen);
    mark.addEventListener("click", () => {
      const search = new URLSearchParams(location.search).get("search");
      location.search = new URLSearchParams({ ...(search && { search }), limit: figure.dataset.limit, site: names[index] });
    });
  });
}

showLocalTimes(document);
document.querySelectorAll("[data-sites]").forEach(linkSites);
document.querySelectorAll("[data-poll]").forEach(follow);
