// A table to search and sort. Only the rows in view exist as elements.

const ROW_HEIGHT = 28;
const ROWS_IN_VIEW = 16;
const SPARE_ROWS = 6;
// Widths are guessed from so many rows, and a column is at most so many letters wide.
const SAMPLED_ROWS = 200;
const WIDEST_COLUMN = 44;
const LAST_COLUMNS = ["type", "reference", "provider", "calls", "tensors", "source"];
// Browsers cut an element off at some millions of pixels.
const TALLEST = 8e6;

function columnsOf(rows) {
  const stride = Math.ceil(rows.length / SAMPLED_ROWS);
  const sample = rows.filter((_, i) => i % stride === 0);
  return Object.keys(rows[0])
    .sort((a, b) => LAST_COLUMNS.includes(a) - LAST_COLUMNS.includes(b))
    .map((name) => [name, rows.find((row) => worded(name, row[name]) !== "")])
    .filter(([, example]) => example)
    .map(([name, example]) => {
      const lengths = [example, ...sample].map((row) => worded(name, row[name]).length);
      const letters = Math.min(Math.max(name.length + 2, 7, ...lengths), WIDEST_COLUMN);
      return { name, letters, numeric: typeof example[name] === "number" };
    });
}

function sortedRows(rows, order, { name, numeric }, direction) {
  const keys = rows.map((row) => (numeric ? row[name] : worded(name, row[name]) || null));
  // Empty cells go last either way.
  return order.sort((a, b) => {
    const [x, y] = [keys[a], keys[b]];
    if (x == null || y == null) return (x == null) - (y == null) || a - b;
    return (x < y ? -direction : x > y ? direction : 0) || a - b;
  });
}

// Gives the element, and `find`, which searches as typing would.
function makeTable(rows) {
  const columns = columnsOf(rows);
  const blamed = rows.map((row) => tone(row.status) === "bad");
  const all = rows.map((_, i) => i).sort((a, b) => blamed[b] - blamed[a]);
  const state = { order: all, sortedBy: null, direction: 1, haystack: null };
  // The first column tells the rows apart, so it does not shrink.
  const widths = columns.map(({ letters, numeric }, i) => {
    const width = `calc(${letters}ch + 20px)`;
    if (i === 0 && !numeric) return `minmax(${width}, ${letters}fr)`;
    return numeric ? width : `minmax(calc(${Math.min(letters, 22)}ch + 20px), ${letters}fr)`;
  });
  const cellClass = (column) => (column.numeric ? "number" : null);

  const headers = columns.map((column) =>
    html("button", { role: "columnheader", class: cellClass(column), click: () => sortBy(column) },
      spaced(column.name)));
  const inView = html("div", { class: "in-view" });
  const body = html("div", { role: "rowgroup" }, inView);
  const view = html("div", { class: "table", role: "table", tabindex: 0, scroll: draw },
    html("div", { class: "row head", role: "row" }, headers), body);
  view.style.setProperty("--columns", widths.join(" "));
  view.style.setProperty("--row", `${ROW_HEIGHT}px`);
  view.style.maxHeight = `${(ROWS_IN_VIEW + 1) * ROW_HEIGHT}px`;
  const count = html("span", { class: "count" });
  const search = html("input", { type: "search", placeholder: "Search", "aria-label": "Search", input: refresh });

  function cell(row, column) {
    const text = worded(column.name, row[column.name]);
    const colour = ["status", "verdict", "origin", "result"].includes(column.name) ? tone(text) : null;
    return html("span", { role: "cell", class: colour ?? cellClass(column), title: printable(text) }, text);
  }

  function draw() {
    const full = state.order.length * ROW_HEIGHT;
    const height = Math.min(full, TALLEST);
    const window = ROWS_IN_VIEW * ROW_HEIGHT;
    const top = full > height ? (view.scrollTop * (full - window)) / (height - window) : view.scrollTop;
    const first = Math.max(Math.floor(top / ROW_HEIGHT) - SPARE_ROWS, 0);
    const shown = state.order.slice(first, first + ROWS_IN_VIEW + 2 * SPARE_ROWS);
    body.style.height = `${height}px`;
    inView.style.top = `${view.scrollTop - top + first * ROW_HEIGHT}px`;
    inView.replaceChildren(...shown.map((i) =>
      html("div", { class: "row", role: "row" }, columns.map((column) => cell(rows[i], column)))));
  }

  function refresh() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const texts = columns.filter((column) => !column.numeric);
    if (words.length) {
      state.haystack ??= rows.map((row) => texts.map(({ name }) => row[name] ?? "").join(" ").toLowerCase());
    }
    state.order = all.filter((i) => words.every((word) => state.haystack[i].includes(word)));
    if (state.sortedBy) sortedRows(rows, state.order, state.sortedBy, state.direction);
    const total = rows.length.toLocaleString("en");
    count.textContent = `${words.length ? `${state.order.length.toLocaleString("en")} of ` : ""}${total} rows`;
    view.scrollTop = 0;
    draw();
  }

  function sortBy(column) {
    state.direction = state.sortedBy === column ? -state.direction : column.numeric ? -1 : 1;
    state.sortedBy = column;
    const word = state.direction > 0 ? "ascending" : "descending";
    headers.forEach((header, i) => header.setAttribute("aria-sort", columns[i] === column ? word : "none"));
    refresh();
  }

  refresh();
  const tools = rows.length > ROWS_IN_VIEW && html("div", { class: "tools" }, search, count);
  const element = html("div", {}, tools, view);
  function find(text) {
    search.value = text;
    refresh();
    element.scrollIntoView({ block: "center" });
  }
  return { element, find };
}
