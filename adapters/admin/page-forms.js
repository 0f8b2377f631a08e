// The handler ends a purge sooner than this, and says how far it got.
const formSeconds = 10;

const lines = (id) => $(id).value.split("\n").map((text) => text.trim()).filter(Boolean);
const verdict = (className, ...children) => line(`verdict ${className}`, ...children);

// A busy form keeps its buttons enabled, because a disabled one would lose the focus.
function onSubmit(form, result, act) {
  $(form).addEventListener("submit", async (event) => {
    event.preventDefault();
    if ($(form).ariaBusy === "true") return;
    $(form).ariaBusy = "true";
    show(result, line("hint", "Working…"));
    show(result, await act(event.submitter.id).catch((error) => line("bad", error.message)));
    $(form).ariaBusy = "false";
    $(result).scrollIntoView({ block: "nearest" });
  });
}

// Inspect

const outcomes = {
  hit: ["good", "A hit"],
  stale: ["good", "A stale copy"],
  shared: ["good", "Another request's result"],
  miss: ["warn", "A miss: the handler runs"],
  bypass: ["warn", "A bypass: the cache is not used"],
  refused: ["bad", "Refused"],
};

function storedCopy(s) {
  const freshness = s.fresh_for_ns < 0 ? `stale for ${duration(-s.fresh_for_ns)}` : `fresh for ${duration(s.fresh_for_ns)} more`;
  return element("dl", "item", terms([
    ["Response", `${s.status}, ${bytes(s.bytes)}, in ${s.source}`],
    ["Age", `${duration(s.age_ns)}, ${freshness}`],
    s.tags.length && ["Tags", chips(s.tags)],
    s.vary.length && ["Varies by", chips(s.vary)],
  ]));
}

function storedCopies({ copy, stored }) {
  const others = stored.length > (copy ? 1 : 0) && element("details", "",
    element("summary", "", `${count(stored.length, "copy", "copies")} of this URL, for any request`),
    stored.slice(0, 10).map(storedCopy), stored.length > 10 && line("hint", `and ${stored.length - 10} more`));
  return [copy && storedCopy(copy), others].filter(Boolean);
}

onSubmit("inspect-form", "inspect-result", async () => {
  $("stored").replaceChildren();
  const answer = await call("inspect", [["url", $("url").value], ...lines("headers").map((text) => ["header", text])], formSeconds);
  $("stored").replaceChildren(...storedCopies(answer));
  const notes = [answer.shadow && "The route is in shadow: this is what would happen, and the handler answers.", ...answer.notes,
    answer.warning && sentence(answer.warning)].filter(Boolean);
  return [
    verdict(...(answer.reason ? outcomes[answer.outcome] : ["quiet", "It cannot be known"])),
    element("dl", "", terms([
      ["URL", code(answer.url)],
      answer.route && ["Route", code(answer.route)],
      answer.reason && ["Why", chips([answer.reason]), prose(answer.meaning)],
      answer.mend && ["Mend", prose(answer.mend)],
    ])),
    notes.length && element("ul", "hint", notes.map((note) => element("li", "", note))),
    ...(answer.advice ?? []).slice(0, 3).map(adviceLine),
  ];
});

// Purge

// doubted is what was last sent back to its sender, who may insist on it.
let doubted = "";
// queued is the last purge, while its instance keeps it for Redis.
let queued = null;

// doubt returns a question about names that would most likely purge nothing.
function doubt({ tags, paths }) {
  const patterns = paths.map((path) => path.match(/^([^?#*{]*?)\/(?:\*|\{|:\p{L})/u));
  if (patterns.some(Boolean)) {
    const beneath = paths.filter((_, i) => patterns[i]);
    if (beneath.length < paths.length) return ["A path cannot be a pattern: ", chips(beneath), ". Purge what is beneath a path on its own, with the box ticked."];
    $("paths").value = patterns.map((match) => match[1] || "/").join("\n");
    $("beneath").checked = true;
    return ["A path cannot be a pattern. Press Purge to purge ", chips(lines("paths")), "and everything beneath."];
  }
  const odd = [...tags.filter((tag) => /[,\s*]/.test(tag)), ...paths.filter((path) => /[,\s]\s*\//.test(path))];
  const insists = doubted === odd.join("\n");
  doubted = insists ? "" : odd.join("\n");
  return odd.length && !insists && [chips(odd), "looks like a list or a pattern. Put one whole name on each line, or press again to send it as it is."];
}

function named(endpoint, { tags, paths }) {
  if (endpoint === "purge-all") return [["What", "everything"]];
  return [tags.length && ["Tags", chips(tags)], paths.length && [endpoint === "purge" ? "Paths" : "At and beneath", chips(paths)]];
}

function receiptLines(done, what, receipt) {
  const names = (ids) => chips(ids.map(nameOf));
  const list = element("dl", "", terms([...what,
    receipt.confirmed.length && [`Confirmed by ${receipt.confirmed.length}`, names(receipt.confirmed)],
    receipt.silent.length && ["No word from", names(receipt.silent)]]));
  if (receipt.queued) {
    return [verdict("warn", `${done} on one instance only`), list, line("", "Redis did not take it. ", code(nameOf(receipt.instance)),
      " keeps it, and tells the others when Redis is back. They may serve their copies until then.")];
  }
  if (!receipt.ok) {
    return [verdict("warn", `${done}, but not confirmed by all`), list,
      line("", "It is in Redis, and need not be sent again. An instance that has not heard of it stops using its copies within OfflineTTL.")];
  }
  return [verdict("good", done), list, receipt.silent.length && line("hint", "Those that gave no word have lost the right to use their copies.")];
}

// A backlog is also empty while it is being tried, so that must be seen twice.
document.addEventListener("polled", () => {
  const instance = queued && fleet.get(queued.id);
  if (!instance || instance.heard !== polls) return;
  queued.clear = isCutOff(instance) || instance.stats.purge_backlog ? 0 : queued.clear + 1;
  if (queued.clear < 2) return;
  show("purge-result", verdict("good", queued.done), element("dl", "", terms(queued.what)), line("", "Redis is back, and has been given the purge for all instances."));
  queued = null;
});

onSubmit("purge-form", "purge-result", async (button) => {
  const all = button === "purge-all", endpoint = button === "purge" && $("beneath").checked ? "purge-prefix" : button;
  const selection = all ? {} : { tags: lines("tags"), paths: lines("paths") };
  queued = null;
  if (all && !confirm("Purge every response, on every instance?")) return [];
  if (!all && !selection.tags.length && !selection.paths.length) return line("bad", "Name a tag or a path first.");
  const question = !all && doubt(selection);
  if (question) return [verdict("warn", "Nothing is purged yet"), line("", ...question)];
  try {
    const receipt = await call(endpoint, [["receipt", ""]], formSeconds, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(selection) });
    const done = button === "expire" ? "Expired" : "Purged", what = named(endpoint, selection);
    queued = receipt.queued ? { id: receipt.instance, done, what, clear: 0 } : null;
    $("purge-form").reset();
    $("stored").replaceChildren();
    show("inspect-result");
    return receiptLines(done, what, receipt);
  } catch (error) {
    if (error instanceof NoAnswer) return [verdict("bad", "The purge may not have happened"), line("", `${error.message} It is safe to send it again.`)];
    return [verdict("bad", "Nothing was purged"), line("", error.message)];
  }
});
