"use strict";

const $ = (id) => document.getElementById(id);

// Strings become text nodes, so that no route, URL or tag is read as markup.
function element(name, className, ...children) {
  const e = document.createElement(name);
  e.className = className;
  e.append(...children.flat().filter(Boolean));
  return e;
}

const nodeOf = (child) => (typeof child === "string" ? new Text(child) : child);

// patch changes only what differs, so that a screen reader repeats nothing.
function patch(parent, children, skip = 0) {
  const old = [...parent.childNodes].slice(skip);
  children.forEach((child, i) => {
    if (!old[i]) parent.append(child);
    else if (old[i].isEqualNode(child)) return;
    else if (child instanceof Element && old[i].cloneNode().isEqualNode(child.cloneNode())) patch(old[i], [...child.childNodes]);
    else old[i].replaceWith(child);
  });
  old.slice(children.length).forEach((extra) => extra.remove());
}

const show = (id, ...children) => patch($(id), children.flat().filter(Boolean).map(nodeOf));

// isSelected tells the poll to leave alone what somebody is copying.
const isSelected = (id) => !getSelection().isCollapsed && getSelection().containsNode($(id), true);
const refresh = (id, ...children) => isSelected(id) || show(id, ...children);

const sum = (list, read) => list.reduce((total, item) => total + read(item), 0);
const number = (n) => n.toLocaleString("en", { maximumFractionDigits: n < 10 ? 1 : 0 });
const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;
const percent = (ratio) => (Number.isNaN(ratio) ? "–" : `${(100 * ratio).toFixed(1)}%`);
const clipped = (text) => (text.length > 200 ? `${text.slice(0, 200)}…` : text);
const sentence = (text) => text.replace(/^corral: /, "").replace(/^./, (c) => c.toUpperCase()).replace(/[^.]$/, "$&.");

function scaled(n, units) {
  const [unit, size] = units.find(([, size]) => n >= size) ?? units.at(-1);
  return `${number(n / size)} ${unit}`;
}
const bytes = (n) => scaled(n, [["GiB", 2 ** 30], ["MiB", 2 ** 20], ["KiB", 2 ** 10], ["B", 1]]);
const duration = (ns) => scaled(ns, [["d", 86400e9], ["h", 3600e9], ["min", 60e9], ["s", 1e9], ["ms", 1e6], ["µs", 1e3]]);
const since = (time) => duration(Math.max(1, Math.round((Date.now() - Date.parse(time)) / 1000)) * 1e9);

const code = (text) => element("code", "", clipped(text));
const line = (className, ...children) => element("p", className, ...children);
const badge = (className, text) => element("span", `badge ${className}`, text);
const prose = (text) => text.split("`").map((part, i) => (i % 2 ? code(part) : part));
const terms = (pairs) => pairs.filter(Boolean).flatMap(([term, ...value]) => [element("dt", "", term), element("dd", "", ...value)]);

function chips(texts, most = 12) {
  const rest = texts.length > most && `and ${number(texts.length - most)} more`;
  return [...texts.slice(0, most).map((text) => element("code", "chip", clipped(text))), rest].filter(Boolean);
}

// NoAnswer is a call that the handler has not answered, so that what became of it is not known.
class NoAnswer extends Error {}

// The page calls its own path, which is the only one sure to reach the handler.
async function call(endpoint, parameters, seconds, init = {}) {
  const query = new URLSearchParams([["endpoint", endpoint], ...parameters]);
  const signal = AbortSignal.timeout(1000 * seconds);
  const response = await fetch(`${location.origin}${location.pathname}?${query}`, { ...init, signal }).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (answer && (response.ok || answer.confirmed)) return answer;
  if (typeof answer?.error === "string") throw new Error(sentence(answer.error));
  if (signal.aborted) throw new NoAnswer(`The app has not answered within ${seconds} seconds. It may be frozen or overloaded.`);
  if (!response) throw new NoAnswer("The app cannot be reached. It may have stopped, or the network is down.");
  throw new NoAnswer(`Something other than corral answered, with status ${response.status}. The app may be down, or your login may have ended.`);
}

