// Making elements, and wording numbers. Text from a model only ever becomes a text node.

// Control characters, and those that would reorder or hide the text around them.
const UNPRINTABLE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;
// JSON has no infinity, so a report writes the largest number.
const INFINITE = 1e308;

function printable(text) {
  const escape = (each) => `\\u${each.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return String(text).replace(UNPRINTABLE, escape);
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  for (const child of children.flat(2)) {
    if (child instanceof Node) element.append(child);
    else if (child != null && child !== false) element.append(printable(child));
  }
  return element;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

// The parser knows the namespace, which spares the page even the look of an address.
const SVG = Object.assign(document.createElement("div"), { innerHTML: "<svg></svg>" }).firstChild
  .namespaceURI;

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS(SVG, tag), attributes, children);
}

function section(title, ...children) {
  return html("section", {}, html("h2", {}, title), children);
}

function digits(number) {
  const size = Math.abs(number);
  if (size >= INFINITE) return number < 0 ? "−∞" : "∞";
  if (Number.isInteger(number) && size < 1e7) return String(number);
  if (size < 1e-3 || size >= 1e5) return number.toExponential(1);
  return String(Number(number.toPrecision(3)));
}

function scaled(number, units, step) {
  let unit = 0;
  for (; Math.abs(number) >= step - 0.5 && unit + 1 < units.length; unit++) number /= step;
  return `${Number(number.toPrecision(3))} ${units[unit]}`;
}

const duration = (seconds) => scaled(seconds * 1e6, ["µs", "ms", "s"], 1000);
const percent = (share) => (share >= INFINITE ? "∞" : `${digits(Number((100 * share).toPrecision(3)))}%`);

// A value as the name of its column or member calls for.
function worded(name, value) {
  if (value == null) return "";
  if (Array.isArray(value)) return value.join(", ");
  if (typeof value === "object") return JSON.stringify(value);
  if (typeof value !== "number") return String(value);
  if (name === "change") return (value > 0 ? "+" : "") + duration(value);
  if (name === "cost") return (value < 0 ? "-" : "+") + percent(Math.abs(value));
  if (name.includes("seconds")) return duration(value);
  if (name.includes("bytes")) return scaled(value, ["B", "kB", "MB", "GB", "TB"], 1000);
  if (name === "machine_bandwidth") return scaled(value / 1e6, ["MB/s", "GB/s", "TB/s"], 1000);
  if (name === "machine_flops") return scaled(value / 1e9, ["GFLOP/s", "TFLOP/s"], 1000);
  if (name === "flops") return scaled(value, ["", "k", "M", "G", "T"], 1000);
  return ["share", "of_peak"].includes(name) ? percent(value) : digits(value);
}

const spaced = (name) => name.replaceAll("_", " ");

// Keeps the end, which tells names apart.
function shortened(text, most) {
  const letters = [...printable(text)];
  return letters.length > most ? `…${letters.slice(1 - most).join("")}` : letters.join("");
}

// Shows `items` a batch at a time, so that thousands cost nothing until they are asked for.
function inBatches(items, batch, make) {
  const list = html("div");
  const more = html("button", { class: "more", click: extend });
  function extend() {
    const first = list.children.length;
    list.append(...items.slice(first, first + batch).map((item, i) => make(item, first + i)));
    more.textContent = `${items.length - list.children.length} more`;
    more.hidden = list.children.length === items.length;
  }
  extend();
  return [list, more];
}

// A <details> whose content is made when it is first opened.
function folded(attributes, summary, make) {
  const element = html("details", attributes, html("summary", {}, summary));
  const unfold = () => element.open && element.children.length === 1 && fill(element, {}, [make()]);
  element.addEventListener("toggle", unfold);
  unfold();
  return element;
}

// How a verdict, a severity or a row's status is coloured.
function tone(word) {
  if (["fault", "holds fault", "kept", "fallback", "beyond"].includes(word)) return "bad";
  if (["note", "lossy", "unchecked", "inserted"].includes(word)) return "doubt";
  return ["ok", "chosen"].includes(word) ? "good" : null;
}
