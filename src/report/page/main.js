// The page, from the top down. It knows a report by the members that it has, not by its command.

const FINDINGS_SHOWN = 12;
const FINDINGS_OPEN = 2;
const NAMES_SHOWN = 12;
// Members that have a place of their own. The script holds the two lists.
const PLACED = [
  "format", "report", "verdict", "unchecked_reasons", "summary", "findings", "rows", "remarks",
  "remark_reasons", "assumptions", "script", "node_block_list", "nodes_to_exclude",
  "answers", "preparation", "samples", "worst_samples",
];
// The summary has these in words.
const IN_SUMMARY = /^(seconds.*|runs|warmup|load_seconds|kernel_seconds|peak_activation_bytes|ratio|speedup|generated|variant|seen_samples|to|.*error|narrow_weights|written|producer.*|ir_version|parameters)$/;
const TITLES = new Map([
  ["inserted", "Inserted by the runtime"],
  ["fallbacks", "Fallen back to the CPU"],
  ["ranking", "The worst layers: the error of each alone, and what is left with it and those above in float"],
]);

const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const otherMembers = (report) => Object.entries(report).filter(([name]) => !PLACED.includes(name));

function themeButton() {
  function flip() {
    const root = document.documentElement;
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = dark ? "light" : "dark";
  }
  return html("button", { class: "theme", title: "Light or dark", "aria-label": "Light or dark", click: flip }, "◐");
}

function makeHeader({ report, heading: word, models }) {
  const [first, ...rest] = (report.summary ?? "").split("\n");
  document.title = printable(`${word ? word.toUpperCase() : "onnxray"}: ${first}`);
  const facts = otherMembers(report)
    .filter(([name]) => !IN_SUMMARY.test(name))
    .filter(([name, value]) => value != null && (typeof value !== "object" || (name === "coverage" && value.total > 0)))
    .map(([name, value]) => html("div", {},
      html("dt", {}, name === "coverage" ? "compared" : spaced(name)),
      html("dd", {}, name === "coverage" ? `${value.compared} of ${value.total}` : worded(name, value))));
  const files = models.map(([role, name]) => html("div", {}, html("dt", {}, role), html("dd", {}, name)));
  return html("header", {},
    html("h1", {}, word !== "" && html("span", { class: `verdict ${tone(report.verdict)}` }, word.toUpperCase()),
      html("span", {}, first), themeButton()),
    rest.length > 0 && html("p", { class: "lines" }, rest.join("\n")),
    html("dl", {}, files, facts));
}

function drawingsOf(finding, data) {
  const number = data.report.findings.indexOf(finding);
  return {
    nodes: data.neighbours.filter((node) => node.finding === number),
    map: data.maps.find((map) => finding.tensors.includes(map.tensor)),
  };
}

function findingDetails(finding, data) {
  const { nodes, map } = drawingsOf(finding, data);
  const listed = (names) => names.slice(0, NAMES_SHOWN).join(", ") +
    (names.length > NAMES_SHOWN ? ` and ${names.length - NAMES_SHOWN} more` : "");
  const code = nodes.find((node) => node.code)?.code;
  const facts = [
    ["error here", worded("error", finding.error)],
    ["in the outputs", worded("effect", finding.effect)],
    ["optimizers", listed(finding.optimizers ?? [])],
    ["nodes", finding.nodes.length > 1 && listed(finding.nodes)],
    ["tensors", listed(finding.tensors)],
    ["module", finding.module],
    ["PyTorch", finding.torch_op],
    ["source", finding.source && [finding.source, code && html("pre", {}, code)]],
    ["reproducer", finding.repro],
  ].filter(([, value]) => value);
  return html("div", { class: "details" },
    html("div", { class: "account" },
      html("p", { class: "lines" }, finding.message),
      html("dl", {}, facts.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)])),
      map && makeErrorMap(map)),
    nodes.length > 0 && makeGraph(nodes));
}

function makeFindings(findings, data) {
  return inBatches(findings, FINDINGS_SHOWN, (finding, i) =>
    folded({ class: `finding ${tone(finding.severity)}`, open: i < FINDINGS_OPEN }, [
      html("span", { class: "kind" }, finding.kind),
      finding.nodes.length > 0 && html("b", {}, `${finding.nodes[0]} (${finding.op_type})`),
      html("span", { class: "gist" }, finding.message.split("\n")[0]),
    ], () => findingDetails(finding, data)));
}

function otherTables(report, hasTree) {
  return otherMembers(report).map(([name, value]) => {
    if (["coverage", "advice", "opsets", "integers", "loss"].includes(name) || (name === "modules" && hasTree)) return null;
    if (!value || typeof value !== "object") return null;
    const rows = Array.isArray(value)
      ? value.map((row) => (row && typeof row === "object" ? row : { [name]: row }))
      : Object.entries(value).map(([key, each]) => ({ name: key, value: worded("", each) }));
    return rows.length > 0 && section(TITLES.get(name) ?? capitalized(spaced(name)), makeTable(rows).element);
  });
}

function makePage(data) {
  const { report } = data;
  // A report whose own rows are runs of the model has those of the nodes apart.
  const runs = data.node_rows ? report.rows : [];
  const rows = data.node_rows ?? report.rows;
  const table = rows.length > 0 && makeTable(rows);
  const variants = makeVariantChart(report);
  const chart = !["check_runtimes", "optimize"].includes(report.report) && makeDepthChart(rows, (row) => table.find(row.tensor ?? row.node));
  const tree = makeTimeTree(rows);
  const lines = (title, items) =>
    items?.length > 0 && section(title, html("ul", {}, items.map((item) => html("li", { class: "lines" }, item))));
  return [
    makeHeader(data),
    variants && section("Latency against error", variants),
    variants && section("All that were tried", table.element),
    lines("Answers", report.answers),
    ...makeSampleSections(data),
    chart && section("Relative error along the model", chart),
    report.findings?.length > 0 && section(data.heading === "" ? "Advice" : "Findings", makeFindings(report.findings, data)),
    report.script && section("To keep in float32", html("pre", { class: "panel paste" }, report.script)),
    tree && section("Time by module", tree),
    runs.length > 0 && section("Runs", makeTable(runs).element),
    lines("Remarks", report.remarks),
    otherTables(report, Boolean(tree)),
    table && !variants && section("All rows", table.element),
    lines("Your data", report.preparation),
    lines("Generated inputs", report.assumptions),
  ];
}

fill(document.querySelector("main"), {}, makePage(JSON.parse(document.getElementById("data").textContent)));
