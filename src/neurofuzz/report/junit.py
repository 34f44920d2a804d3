"""junit.xml: a test case for each limit. Whatever has no verdict is an error, since a skip shows as green."""

from xml.etree import ElementTree

from neurofuzz.report import wording
from neurofuzz.report.case import ReportData
from neurofuzz.report.text import printable


def render(case: ReportData) -> str:
    summary = case.evidence.summary
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=printable(summary.target), time=str(summary.seconds))
    doubts = wording.doubts(summary)

    def add(name: str, outcome: str, message: str, lines: list[str]) -> None:
        test = ElementTree.SubElement(suite, "testcase", name=printable(name), classname=printable(summary.target))
        element = ElementTree.SubElement(test, outcome, {"message": printable(message)} if message else {})
        element.text = "\n".join(map(printable, lines))

    for limit, result in case.limits:
        rule = f"Must hold: {limit.text}"
        bounds = "; ".join(filter(None, (wording.proven(result), wording.grounds(result))))
        if result.verdict == "violated":
            lines = [rule, f"Affected: {wording.affected(result)}", f"Broken by: {wording.most_plausible(result)}"]
            lines.append(case.command("replay", "--finding", result.worst_finding))
            add(limit.name, "failure", str(result.worst_site), lines)
        elif result.verdict == "not_checked":
            add(limit.name, "error", "not checked", [rule, *doubts])
        elif result.verdict == "proved":
            add(limit.name, "system-out", "", [rule, f"Proved over the declared input space: {bounds}."])
        elif summary.needs_proof:
            add(limit.name, "error", "open", [rule, f"Neither proved nor violated: {wording.gap(result)}."])
        else:
            lines = [rule, f"Violation: not found in {summary.tests:,} tests, which is not proof."]
            lines += [result.strength.sentence] if result.strength else []
            is_weak = summary.too_weak and result.strength is not None and not result.strength.supports_pass
            add(limit.name, *(("error", "too weak a search") if is_weak else ("system-out", "")), lines)
    if summary.probability:
        add(
            "(the estimate)",
            "system-out",
            "",
            [*(", ".join(row) for row in wording.probabilities(summary)), *summary.assumptions],
        )
    if doubts:
        add("(the run)", "error", doubts[0], doubts)
    if summary.baseline:
        counts = str(summary.baseline)
        if summary.baseline.remaining or summary.baseline.new:
            add("(the baseline)", "failure", counts, [counts])
        elif summary.baseline.unchecked:
            add("(the baseline)", "error", counts, [counts])
        else:
            add("(the baseline)", "system-out", "", [counts])

    for key, path in {"tests": "testcase", "failures": "*/failure", "errors": "*/error"}.items():
        for element in (root, suite):
            element.set(key, str(len(suite.findall(path))))
    ElementTree.indent(root)
    return str(ElementTree.tostring(root, "utf-8", xml_declaration=True), "utf-8") + "\n"
