"use strict";

const pollMillis = 1000;
const chartMillis = 60_000;

const $ = (id) => document.getElementById(id);

// Strings become text nodes, so that no route, URL or tag is read as markup.
function element(name, className, ...children) {
  const e = document.createElement(name);
  e.className = className;
  e.append(...children);
  return e;
}

function say(id, text, className = "") {
  if ($(id).textContent !== text) $(id).textContent = text; // or a screen reader repeats it
  $(id).className = className;
}

const chips = (texts) => (texts.length ? texts.map((text) => element("code", "chip", text)) : ["–"]);
const terms = (pairs) => pairs.flatMap(([term, ...value]) => [element("dt", "", term), element("dd", "", ...value)]);
const lines = (id) => $(id).value.split("\n").map((line) => line.trim()).filter(Boolean);
const sum = (list, read) => list.reduce((total, item) => total + read(item), 0);

const number = (n) => n.toLocaleString("en", { maximumFractionDigits: n < 10 ? 1 : 0 });
const percent = (ratio) => (Number.isNaN(ratio) ? "–" : `${(100 * ratio).toFixed(1)}%`);

function scaled(n, units) {
  const [unit, size] = units.find(([, size]) => n >= size) ?? units.at(-1);
  return `${number(n / size)} ${unit}`;
}
const bytes = (n) => scaled(n, [["GiB", 2 ** 30], ["MiB", 2 ** 20], ["KiB", 2 ** 10], ["B", 1]]);
const duration = (ns) => scaled(ns, [["h", 3600e9], ["min", 60e9], ["s", 1e9], ["ms", 1e6], ["µs", 1e3]]);

// The page calls its own path, which is the only one sure to reach the handler.
async function call(endpoint, parameters, init) {
  const query = new URLSearchParams([["endpoint", endpoint], ...parameters]);
  const response = await fetch(`${location.origin}${location.pathname}?${query}`, init);
  const answer = await response.json().catch(() => null);
  if (!response.ok || !answer) throw new Error(answer?.error ?? `status ${response.status}, and no JSON`);
  return answer;
}

// Figures

const isHit = (n) => ["hit", "stale", "shared"].includes(n.outcome);
const requestsOf = (route) => sum(route.requests ?? [], (n) => n.count);
const hitsOf = (route) => sum((route.requests ?? []).filter(isHit), (n) => n.count);

function topReasons(route) {
  const counts = new Map();
  for (const n of route.requests ?? []) {
    if (!isHit(n) && !n.stored) counts.set(n.reason, (counts.get(n.reason) ?? 0) + n.count);
  }
  return [...counts].sort((a, b) => b[1] - a[1]).slice(0, 3).map(([reason, n]) => `${reason} ×${number(n)}`);
}

function routeRow(route) {
  const figures = [
    number(requestsOf(route)), percent(hitsOf(route) / requestsOf(route)), number(route.runs), number(route.runs_saved),
    route.runs ? duration(route.fill_time_ns / route.runs) : "–",
  ];
  return element("tr", "", element("td", "", element("code", "", route.name)),
    ...figures.map((text) => element("td", "n", text)), element("td", "", ...chips(topReasons(route))));
}

function showRoutes(routes) {
  const busiest = routes.toSorted((a, b) => requestsOf(b) - requestsOf(a));
  const none = element("tr", "", Object.assign(element("td", "hint", "No requests yet."), { colSpan: 7 }));
  $("routes").replaceChildren(...(routes.length ? busiest.map(routeRow) : [none]));
}

function showHealth(stats) {
  if (!stats.has_redis) say("redis", "No Redis: caching in this process only");
  else if (stats.offline) say("redis", "Offline: this instance cannot hear purges", "bad");
  else if (stats.breaker_open) say("redis", "Breaker open: Redis, or a shard, is not being called", "bad");
  else say("redis", "Connected", "good");
  $("health").replaceChildren(...terms([
    ["Redis errors", number(stats.redis_errors)],
    ["Purges", `${number(stats.purges)} (${number(stats.purge_errors)} failed, ${number(stats.purge_backlog)} queued)`],
    ["Waiting now", number(stats.waiting)],
    ["Memory", stats.memory_limit ? `${bytes(stats.memory_bytes)} of ${bytes(stats.memory_limit)}` : "off"],
    ["Entries", number(stats.memory_entries)],
  ]));
}

// Charts

let previous = null;
let points = [];

// A NaN, for a second without requests, leaves a gap.
function draw(id, read, top) {
  const stretches = [[]];
  for (const p of points) {
    if (Number.isNaN(read(p))) stretches.push([]);
    else stretches.at(-1).push([120 * (1 - (previous.at - p.at) / chartMillis), 100 * (1 - read(p) / top)]);
  }
  const drawn = stretches.filter((s) => s.length);
  const outline = (s) => `M${s.join("L")}h0`;
  $(id).querySelector(".line").setAttribute("d", drawn.map(outline).join(""));
  $(id).querySelector(".area").setAttribute("d", drawn.map((s) => `${outline(s)}V100H${s[0][0]}Z`).join(""));
}

function showCharts(now) {
  if (previous?.instance === now.instance) {
    const ratio = (now.hits - previous.hits) / (now.requests - previous.requests);
    points.push({ at: now.at, ratio, saved: (1000 * (now.saved - previous.saved)) / (now.at - previous.at) });
  } else {
    points = [];
  }
  previous = now;
  points = points.filter((p) => now.at - p.at <= chartMillis);
  const top = Math.ceil(Math.max(1, ...points.map((p) => p.saved)));
  draw("ratio-chart", (p) => p.ratio, 1);
  draw("saved-chart", (p) => p.saved, top);
  const last = points.at(-1);
  say("ratio-now", last ? `now ${percent(last.ratio)}` : "");
  say("saved-now", last ? `now ${number(last.saved)}/s` : "");
  say("saved-scale", `last minute, 0 to ${number(top)}/s`);
}

function show(stats) {
  const { instance, routes } = stats;
  const requests = sum(routes, requestsOf), hits = sum(routes, hitsOf), saved = sum(routes, (r) => r.runs_saved);
  const moved = previous && previous.instance !== instance;
  say("notice", moved ? "Another instance answered, so the charts start over. Open one instance's own address for steady figures." : "");
  say("instance", instance);
  say("ratio", percent(hits / requests));
  say("requests", `of ${number(requests)} requests`);
  say("saved", number(saved));
  say("runs", `against ${number(sum(routes, (r) => r.runs))} made`);
  showCharts({ instance, at: performance.now(), requests, hits, saved });
  showHealth(stats);
  showRoutes(routes);
}

async function poll() {
  try {
    show(await call("stats", [], { signal: AbortSignal.timeout(5 * pollMillis) }));
  } catch (error) {
    say("notice", `These figures are out of date: ${error.message}`);
    say("redis", "Unknown");
  }
  setTimeout(poll, pollMillis);
}

// Forms

function onSubmit(form, result, act) {
  $(form).addEventListener("submit", async (event) => {
    event.preventDefault();
    const button = event.submitter;
    button.disabled = true;
    say(result, "Working…");
    try {
      say(result, ...(await act(button.id)));
    } catch (error) {
      say(result, error.message, "bad");
    }
    button.disabled = false;
  });
}

function storedCopy(s) {
  const freshness = s.fresh_for_ns < 0 ? `stale for ${duration(-s.fresh_for_ns)}` : `fresh for ${duration(s.fresh_for_ns)} more`;
  return element("dl", "", ...terms([
    ["Response", `${s.status}, ${bytes(s.bytes)}, found in ${s.source}`],
    ["Route", element("code", "", s.route)],
    ["Age", `${duration(s.age_ns)}, ${freshness}`],
    ["Tags", ...chips(s.tags)],
    ["Varies by", ...chips(s.vary)],
  ]));
}

onSubmit("inspect-form", "inspect-result", async () => {
  $("stored").replaceChildren();
  const answer = await call("inspect", [["url", $("url").value], ...lines("headers").map((line) => ["header", line])]);
  $("stored").replaceChildren(...answer.stored.map(storedCopy));
  const found = `${answer.stored.length || "Nothing"} stored for ${answer.url}`;
  return answer.warning ? [`${found} (${answer.warning})`, "bad"] : [found];
});

onSubmit("purge-form", "purge-result", async (endpoint) => {
  const all = endpoint === "purge-all";
  if (all && !confirm("Purge every response, on every instance?")) return [""];
  const selection = all ? {} : { tags: lines("tags"), paths: lines("paths") };
  if (!all && !selection.tags.length && !selection.paths.length) return ["Name a tag or a path first.", "bad"];
  await call(endpoint, [], { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(selection) });
  $("stored").replaceChildren();
  say("inspect-result", "");
  return [{ purge: "Purged.", expire: "Expired.", "purge-all": "Purged everything." }[endpoint], "good"];
});

poll();
