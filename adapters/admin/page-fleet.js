const chartMillis = 60_000;
// Behind a load balancer each poll may reach an instance that sees other peers, so
// one counts as silent, or as gone, only after this many polls.
const patience = 3;
const firstRoutes = 15;

// fleet holds each instance's last report by its ID.
const fleet = new Map();
const reasons = {};
let polls = 0;
let points = [];

const isHit = (n) => ["hit", "stale", "shared"].includes(n.outcome);
const countsOf = (routes) => routes.flatMap((route) => route.requests ?? []);
const requestsOf = (routes) => sum(countsOf(routes), (n) => n.count);
const hitsOf = (routes) => sum(countsOf(routes).filter(isHit), (n) => n.count);
const savedOf = (routes) => sum(routes, (route) => route.runs_saved);
const routesOf = (instance) => instance.stats?.routes ?? [];
const isSilent = (instance) => !instance.stats || polls - instance.heard >= patience;
const isCutOff = (instance) => instance.stats.offline || instance.stats.breaker_open;
const nameOf = (id) => [fleet.get(id)?.host, id.slice(0, 6)].filter(Boolean).join(" ");

// takeIn keeps the reports, and adds a point to the charts for what has happened since the last ones.
function takeIn(answer) {
  const at = performance.now(), point = { at, requests: 0, hits: 0, saved: 0 };
  polls++;
  Object.assign(reasons, answer.reasons);
  for (const instance of answer.instances) {
    const old = fleet.get(instance.id);
    if (old?.stats && instance.stats) {
      const rate = (read) => (1000 * (read(routesOf(instance)) - read(routesOf(old)))) / (at - old.at);
      point.requests += rate(requestsOf);
      point.hits += rate(hitsOf);
      point.saved += rate(savedOf);
    }
    fleet.set(instance.id, { ...(instance.stats ? { ...instance, heard: polls, at } : old ?? instance), listed: polls });
  }
  for (const [id, instance] of fleet) {
    if (!answer.warning && polls - instance.listed >= patience) fleet.delete(id);
  }
  points = [...points.filter((p) => at - p.at <= chartMillis), point];
}

// Figures

// A NaN, for a second without requests, leaves a gap.
function draw(id, read, top) {
  const stretches = [[]];
  for (const p of points.slice(1)) {
    if (Number.isNaN(read(p))) stretches.push([]);
    else stretches.at(-1).push([120 * (1 - (points.at(-1).at - p.at) / chartMillis), 100 * (1 - read(p) / top)]);
  }
  const drawn = stretches.filter((s) => s.length);
  const outline = (s) => `M${s.join("L")}h0`;
  $(id).querySelector(".line").setAttribute("d", drawn.map(outline).join(""));
  $(id).querySelector(".area").setAttribute("d", drawn.map((s) => `${outline(s)}V100H${s[0][0]}Z`).join(""));
}

function showFigures(routes) {
  const top = Math.ceil(Math.max(1, ...points.map((p) => p.saved))), last = points.at(-1);
  const shadowed = routes.filter((route) => route.shadow);
  refresh("ratio", percent(hitsOf(routes) / requestsOf(routes)));
  refresh("requests", `of ${count(requestsOf(routes), "request")}`, shadowed.length && `, ${number(requestsOf(shadowed))} in shadow`);
  refresh("saved", number(savedOf(routes)));
  refresh("runs", shadowed.length ? `${number(savedOf(shadowed))} of them only in shadow` : `against ${number(sum(routes, (r) => r.runs))} made`);
  draw("ratio-chart", (p) => p.hits / p.requests, 1);
  draw("saved-chart", (p) => p.saved, top);
  show("ratio-now", `now ${percent(last.hits / last.requests)}`);
  show("saved-now", `now ${number(last.saved)}/s`);
  show("saved-scale", `0 to ${number(top)}/s`);
}

// rows returns a table's group for one thing: its name and figures, and a line beneath them.
function rows(table, className, name, figures, more) {
  const cells = figures.map((text, i) => {
    const cell = element("td", "n", text);
    cell.dataset.label = $(table).tHead.rows[0].cells[i + 1].textContent.trim();
    return cell;
  });
  return element("tbody", className, element("tr", "", element("td", "", name), cells),
    element("tr", "more", Object.assign(element("td", "", more), { colSpan: 6 })));
}

function showTable(id, groups, none) {
  const empty = element("tbody", "", element("tr", "", Object.assign(element("td", "hint", none), { colSpan: 6 })));
  if (!isSelected(id)) patch($(id), groups.length ? groups : [empty], [...$(id).childNodes].indexOf($(id).tHead) + 1);
}

// Routes. Each is the list of its figures on the instances.

const distinct = (list, key) => [...Map.groupBy(list, key).values()];

// missesOf counts by reason the reads that got no copy, the most frequent first.
function missesOf(route) {
  const missed = countsOf(route).filter((n) => !isHit(n) && !["write", "method"].includes(n.reason));
  return distinct(missed, (n) => n.reason).map((same) => [same[0].reason, sum(same, (n) => n.count)]).sort((a, b) => b[1] - a[1]);
}

// A route stands out if its handler runs for most of its reads, and they are more than a few.
function wasteOf(route) {
  const missed = sum(missesOf(route), ([, n]) => n);
  return missed >= 10 && missed > hitsOf(route) ? missed : 0;
}

function routeRows(route, isWorst) {
  const misses = missesOf(route), runs = sum(route, (r) => r.runs), top = wasteOf(route) && reasons[misses[0][0]];
  const shadow = route.some((r) => r.shadow);
  const advice = distinct(route.flatMap((r) => r.advice ?? []), (a) => a.mend).map(([a]) => a);
  return rows("routes", isWorst ? "worst" : "",
    [code(route[0].name), " ", isWorst && badge("warn", "most misses"), " ", shadow && badge("quiet", "shadow")],
    [number(requestsOf(route)), percent(hitsOf(route) / requestsOf(route)), number(runs), number(savedOf(route)),
      runs ? duration(sum(route, (r) => r.fill_time_ns) / runs) : "–"],
    [shadow && line("hint", "Hits and saved runs are what would have happened. The handler answered every request."),
      ...chips(misses.map(([reason, n]) => `${reason} ×${number(n)}`), 4),
      top && line("", prose(`${top.meaning} ${top.mend}`)),
      ...advice.slice(0, 3).map(adviceLine), advice.length > 3 && line("hint", `and ${advice.length - 3} more in the log`)]);
}

const adviceLine = (advice) => line("hint", `${advice.kind} `, code(advice.name), `: ${advice.mend}`);

function showRoutes(all) {
  const routes = distinct(all, (r) => r.name).map((route) => ({ route, waste: wasteOf(route), busy: Math.floor(Math.log10(1 + requestsOf(route))) }));
  // Traffic counts by its order of magnitude, so that rows seldom change places.
  routes.sort((a, b) => b.waste - a.waste || b.busy - a.busy || a.route[0].name.localeCompare(b.route[0].name));
  $("more-routes").hidden = routes.length <= firstRoutes;
  show("all-routes-text", `Show all ${count(routes.length, "route")}`);
  showTable("routes", routes.slice(0, $("all-routes").checked ? undefined : firstRoutes).map(({ route, waste }, i) => routeRows(route, i === 0 && waste > 0)), "No requests yet.");
  refresh("reasons", terms(Object.keys(reasons).sort().map((name) => [code(name), prose(`${reasons[name].meaning} ${reasons[name].mend}`)])));
}

$("all-routes").addEventListener("change", () => showRoutes([...fleet.values()].flatMap(routesOf)));

// Mismatches

// The kinds, the gravest first.
const kinds = new Map([
  ["depends-on-client", ["bad", "The copy is not what this client would get."]],
  ["outdated", ["bad", "A copy was outdated, and no purge had named it."]],
  ["unexplained", ["warn", "A copy differed, and the cause is not known yet."]],
  ["changes-every-run", ["quiet", "The answer changes on every run, so its copies cannot be verified."]],
]);
const gravity = (finding) => [...kinds.keys()].indexOf(finding.kind);

function findingsOf(routes) {
  const all = routes.flatMap((route) => (route.findings ?? []).map((finding) => ({ ...finding, route: route.name })));
  return distinct(all, (f) => `${f.kind} ${f.route}`)
    .map((same) => ({ ...same.reduce((a, b) => (Date.parse(b.last) > Date.parse(a.last) ? b : a)), count: sum(same, (f) => f.count) }))
    .sort((a, b) => gravity(a) - gravity(b) || a.route.localeCompare(b.route));
}

function findingItem(f) {
  const [className, meaning] = kinds.get(f.kind) ?? ["warn", ""];
  return element("div", "item", line("", badge(className, f.kind), " ", code(f.route), ` ×${number(f.count)}, last ${since(f.last)} ago`), line("", meaning),
    element("dl", "", terms([["Where", f.where], f.path && ["Path", code(f.path)], f.headers && ["Headers", chips(f.headers)], ["Mend", sentence(f.mend)]])));
}

function showFindings(routes, findings) {
  const [grave, noise] = [true, false].map((is) => findings.filter((f) => (f.kind !== "changes-every-run") === is));
  const verified = sum(routes, (r) => r.verified ?? 0), differed = sum(routes, (r) => r.mismatches ?? 0);
  $("findings-section").hidden = !verified && !findings.length;
  $("noise").hidden = !noise.length;
  refresh("verified", `${count(verified, "copy", "copies")} compared with a new run; ${differed ? number(differed) : "none"} differed.`);
  refresh("findings", grave.map(findingItem));
  refresh("noise-summary", `${count(noise.length, "route changes", "routes change")} on every run`);
  refresh("noise-findings", noise.map(findingItem));
}

// Instances

function stateOf(instance) {
  if (isSilent(instance)) return badge("warn", "not answering");
  if (isCutOff(instance)) return badge("bad", "without Redis");
  return instance.stats.redis_problems && badge("warn", "Redis trouble");
}

function showInstances(instances, heard) {
  showTable("instances", instances.map((instance) => {
    const { stats } = instance, routes = routesOf(instance);
    const figures = stats ? [since(instance.started), number(requestsOf(routes)), percent(hitsOf(routes) / requestsOf(routes)), number(stats.memory_entries),
      stats.memory_limit ? bytes(stats.memory_bytes) : "off"] : Array(5).fill("–");
    return rows("instances", "", [code(nameOf(instance.id)), " ", ...chips(instance.version ? [instance.version] : []), stateOf(instance)], figures,
      isSilent(instance) && line("hint", "It is frozen or cut off, or runs an earlier corral, or Redis refuses the channels.", stats && " These are its last figures."));
  }), "No instance serves this namespace.");
  const total = (name) => sum(heard, (instance) => instance.stats[name]);
  refresh("health", [
    `${count(total("purges"), "purge")} (${number(total("purge_errors"))} failed, ${number(total("purge_backlog"))} queued)`,
    count(total("redis_errors"), "Redis error"), `${number(total("waiting"))} waiting now`,
    `memory ${bytes(total("memory_bytes"))} of ${bytes(total("memory_limit"))}`,
  ].join(" · "));
}

function showState(instances, heard, findings, warning) {
  const cutOff = heard.filter(isCutOff), silent = instances.length - heard.length;
  const problems = [...new Set(heard.flatMap((instance) => instance.stats.redis_problems ?? []))];
  const grave = findings.filter((f) => kinds.get(f.kind)?.[0] === "bad").length;
  const [className, state] =
    cutOff.length || (warning && !heard.length) ? ["bad", "Redis cannot be used"]
    : problems.length ? ["bad", "Redis needs attention"]
    : grave ? ["bad", "mismatches found"]
    : silent ? ["warn", `${number(silent)} not answering`]
    : heard.some((instance) => !instance.stats.has_redis) ? ["quiet", "no Redis, so each caches alone"]
    : ["good", "Redis connected"];
  show("summary", `${count(instances.length, "instance")} · `, element("span", className, state));
  refresh("notice", cutOff.length && line("", element("strong", "bad", "Redis, or one of its shards, cannot be used by "), chips(cutOff.map((instance) => nameOf(instance.id)), 5),
    element("br", ""), "Requests there still succeed, but the handler runs far more often. Purges made there reach the others when Redis is back."),
  problems.map((problem) => line("", sentence(problem))), warning && !heard.length && line("", sentence(warning)));
}

function showFleet(warning) {
  const instances = [...fleet.values()].sort((a, b) => !a.started - !b.started || Date.parse(a.started) - Date.parse(b.started) || a.id.localeCompare(b.id));
  const heard = instances.filter((instance) => !isSilent(instance)), routes = instances.flatMap(routesOf), findings = findingsOf(routes);
  showState(instances, heard, findings, warning);
  showFigures(routes);
  showFindings(routes, findings);
  showRoutes(routes);
  showInstances(instances, heard);
}

// Each poll asks every instance, so a larger fleet is asked less often, and none for a hidden tab.
async function poll() {
  try {
    if (!document.hidden || !polls) {
      const answer = await call("instances", [], 5);
      takeIn(answer);
      showFleet(answer.warning);
      document.body.className = "";
      document.dispatchEvent(new Event("polled"));
    }
  } catch (error) {
    document.body.className = "outdated";
    show("summary", element("span", "bad", "These figures are out of date"));
    refresh("notice", line("", error.message));
  }
  setTimeout(poll, Math.max(1000, 100 * fleet.size));
}

poll();

