// Asks the admin API where the job stands, and shows that. Text from the job goes
// into the page only as textContent.
/* global drawTree, shorten */

/**
 * These are the admin API's messages, which leave out fields that are zero.
 * @typedef {{id: string, host: string, parent?: number, state: string, step?: string, call?: string, waited?: string, atFault?: boolean, busy?: number, departure?: string}} MemberStatus
 * @typedef {{name: string, state: string, version?: number, min: number, max: number, members?: MemberStatus[], spares?: string[], stepsPerSecond?: number}} GroupStatus
 * @typedef {{job: string, execution: number, time: string, started: string, state: string, lastEvent?: string, problems?: {group?: string, text: string}[], groups?: GroupStatus[], unattached?: string[]}} JobStatus
 * @typedef {{id: string, reason: string, detail?: string}} Departure
 * @typedef {{execution: number, group: string, version: string, time: string, cause?: string, members: {id: string, host: string, parent?: number}[], changes?: {joined?: string[], left?: Departure[]}}} Topology
 * @typedef {{inputs?: {name: string, examples?: string, bytes?: string}[], bytesSent?: string, collectiveTime?: string, contributions?: {steps?: string}[]}} Usage
 * @typedef {{number: string, task: string, host?: string, outcome: string, error?: string, usage?: Usage, events: {time: string, kind: string, detail?: string}[]}} Run
 * @typedef {{completeSince: string, runs?: Run[], topologies?: Topology[]}} HistoryPage
 */

const pollInterval = 1000, runsInterval = 5000, chartSpan = 120_000;
const versionsAtOnce = 30, maxVersions = 600, shownRuns = 50, shownProblems = 5, shownBusy = 6;
/** @type {Record<string, string>} */
const stateTones = {running: "good", succeeded: "good", completed: "good", interrupted: "warn", "not started": "warn", unknown: "warn"};

const view = {
  /** @type {JobStatus | undefined} */ status: undefined,
  /** @type {Topology[]} newest first */ versions: [],
  /** @type {Topology | undefined} shown in place of the live tree */ past: undefined,
  /** @type {Map<string, {at: number, rate: number}[]>} */ rates: new Map(),
  /** @type {HistoryPage | undefined} */ runs: undefined,
  group: "", openRun: "", hasEarlier: false, runsRead: {at: 0, event: ""},
};

const byId = (/** @type {string} */ id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** @param {string} tag @param {string} className @param {(Node | string)[]} content */
function make(tag, className, ...content) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...content);
  return element;
}

/** Replaces content only if it differs, so that focus and selections last. @param {string} id @param {Element[]} content */
function fill(id, content) {
  const old = byId(id).children;
  if (old.length !== content.length || content.some((element, i) => !element.isEqualNode(old[i]))) byId(id).replaceChildren(...content);
}

/** @param {string} key @param {boolean} pressed @param {(Node | string)[]} content */
function button(key, pressed, ...content) {
  const element = make("button", "", ...content);
  element.dataset.key = key;
  element.setAttribute("aria-pressed", String(pressed));
  return element;
}

/** @param {string} method @param {object} request */
async function call(method, request) {
  const response = await fetch(`copse.v1.AdminService/${method}`, {
    method: "POST", body: JSON.stringify(request), signal: AbortSignal.timeout(10_000),
    headers: {"Content-Type": "application/json", Authorization: `Bearer ${new URLSearchParams(location.search).get("token")}`},
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.message);
  return answer;
}

const whole = (/** @type {number | string | undefined} */ n) => Math.round(Number(n ?? 0)).toLocaleString("en");
const count = (/** @type {number} */ n, /** @type {string} */ noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;
const rateText = (/** @type {number} */ rate) => rate < 100 ? rate.toFixed(1) : whole(rate);
const few = (/** @type {string[]} */ items) => items.slice(0, 8).join(", ") + (items.length > 8 ? ` and ${whole(items.length - 8)} more` : "");
const firstLine = (/** @type {string | undefined} */ text) => (text ?? "").split("\n")[0];

/** @param {string} time */
function clock(time) {
  const date = new Date(time), today = date.toDateString() === new Date().toDateString();
  return today ? date.toLocaleTimeString("sv") : date.toLocaleString("sv"); // which are ISO's forms
}

/** @param {number} seconds */
function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

const between = (/** @type {string} */ from, /** @type {string} */ to) => duration((Date.parse(to) - Date.parse(from)) / 1000);

/** @param {string | undefined} bytes */
function size(bytes) {
  const n = Number(bytes ?? 0), power = Math.max(Math.floor(Math.log2(n) / 10), 0);
  return `${(n / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power]}`;
}

/** @param {Topology} t */
function changes(t) {
  const verb = (/** @type {Departure} */ d) => d.reason.replace("REASON_", "").toLowerCase().replace(/interrupted|expelled/, "was $&");
  const left = (t.changes?.left ?? []).map(d => `${d.id} ${verb(d)}` + (d.detail ? ` (${firstLine(d.detail)})` : ""));
  return few([...left, ...(t.changes?.joined ?? []).map(id => `${id} joined`)]);
}

/** @param {MemberStatus} m @returns {TreeMember} */
function liveMember(m) {
  const doing = {gone: m.departure, waiting: m.call, calling: `in ${m.call}`}[m.state] ?? m.state;
  const wait = m.state === "waiting" ? `, waiting ${whole(parseFloat(m.waited ?? "0"))} s in` : "";
  const tone = m.atFault || m.state === "silent" ? "fault" : m.state === "waiting" || m.state === "gone" ? m.state : "working";
  return {id: m.id, host: m.host, parent: m.parent ?? 0, tone, details: [m.state === "gone" ? "" : `step ${whole(m.step)}${wait}`, doing]};
}

/** @param {JobStatus} status @param {GroupStatus | undefined} group */
function showTree(status, group) {
  const past = view.past, joined = new Set(past?.changes?.joined);
  const members = past?.members.map((m, rank) => ({
    id: m.id, host: m.host, parent: m.parent ?? 0, tone: joined.has(m.id) ? "joined" : "working", details: [`rank ${rank}`, joined.has(m.id) ? "joined" : ""],
  })) ?? (group?.members ?? []).map(liveMember);
  const present = past ? members : (group?.members ?? []).filter(m => m.state !== "gone");
  const extent = `${count(present.length, "member")} on ${count(new Set(present.map(m => m.host)).size, "host")}`;
  byId("title").textContent = group ? `Group ${group.name}` : "No group has begun";
  byId("summary").textContent = !group ? ""
    : past ? `as it was in version ${past.version}: ${extent}`
      : `${group.state}${group.version ? `, version ${group.version}: ${extent}` : ""} (min ${group.min}, max ${group.max})`;
  byId("why").hidden = !past;
  if (past) {
    const what = changes(past), cause = firstLine(past.cause);
    byId("why").textContent = [
      `Version ${past.version} began at ${clock(past.time)}` + (what ? `: ${what}` : "") + ".",
      cause && !what.includes(cause) && !cause.endsWith(" waits to join") ? `The version before ended because: ${cause}.` : "",
    ].join("\n").trim();
  }
  drawTree(byId("tree"), members);
  byId("outside").textContent = past ? "" : [
    group?.spares ? `Waiting to join: ${few(group.spares)}.` : "", status.unattached ? `In no group yet: ${few(status.unattached)}.` : "",
  ].join(" ").trim();
}

/** @param {GroupStatus | undefined} group */
function showPace(group) {
  const samples = view.rates.get(view.group) ?? [], peak = Math.max(0, ...samples.map(s => s.rate)), now = samples.at(-1)?.at ?? 0;
  const points = samples.map(s => [240 * (1 - (now - s.at) / chartSpan), 59 - 56 * s.rate / (peak || 1)]);
  const [area, line] = byId("chart").children;
  line.setAttribute("points", points.join(" "));
  area.setAttribute("points", points.length ? [[points[0][0], 60], ...points, [240, 60]].join(" ") : "");
  byId("rate").textContent = rateText(group?.stepsPerSecond ?? 0);
  byId("peak").textContent = `peak ${rateText(peak)}`;

  const share = (/** @type {MemberStatus} */ m) => m.state === "silent" ? 1 : m.busy ?? 0;
  const members = (group?.members ?? []).filter(m => m.state !== "gone")
    .toSorted((a, b) => Number(b.atFault ?? false) - Number(a.atFault ?? false) || share(b) - share(a));
  fill("busy", members.slice(0, shownBusy).flatMap(m => {
    const bar = make("div", `share ${liveMember(m).tone}`);
    bar.style.width = `${Math.round(100 * share(m))}%`;
    return [make("span", m.atFault ? "bad" : "", m.id), bar, make("span", "number", `${Math.round(100 * share(m))}%`)];
  }));
  byId("median").textContent = members.length
    ? `Time spent outside calls, where the others wait for the busiest. The median is ${Math.round(100 * share(members[members.length >> 1]))}%.` : "";
}

function showVersions() {
  fill("timeline", [
    button("live", !view.past, make("b", "", "Live"), make("span", "muted", "the tree as it is")),
    ...view.versions.filter(t => t.group === view.group).map(t => button(t.version, t.version === view.past?.version,
      make("b", "", `v${t.version}`), ` ${clock(t.time)}`,
      make("span", t.changes?.left ? "bad" : "muted", changes(t) || firstLine(t.cause) || `began with ${whole(t.members.length)}`))),
    ...view.hasEarlier ? [button("earlier", false, "Earlier…")] : [],
  ]);
}

/** @param {Run} run */
function runRows(run) {
  const usage = run.usage ?? {}, first = run.events[0].time, last = run.events[run.events.length - 1].time;
  const killed = run.outcome === "died" && run.events.find(e => e.kind === "killed");
  const row = make("tr", "",
    ...[clock(last), run.task, run.host ?? ""].map(text => make("td", "", text)),
    make("td", stateTones[run.outcome] ?? "bad", run.outcome),
    ...[
      between(first, last), duration(parseFloat(usage.collectiveTime ?? "0")),
      whole(usage.contributions?.reduce((sum, c) => sum + Number(c.steps ?? 0), 0)), size(usage.bytesSent),
    ].map(text => make("td", "number", text)),
    make("td", "", killed ? `killed: ${killed.detail}` : shorten(firstLine(run.error), 200)));
  row.dataset.key = run.number;
  row.tabIndex = 0;
  if (run.number !== view.openRun) return [row];
  const details = make("td", "", make("pre", "", [
    ...run.events.map(e => `${clock(e.time)}  ${e.kind.padEnd(12)}  ${e.detail ?? ""}`),
    ...(usage.inputs ?? []).map(input => `input ${input.name}: ${count(Number(input.examples ?? 0), "example")}, ${size(input.bytes)}`),
    run.error ? `error: ${run.error}` : "",
  ].join("\n").trim()));
  details.setAttribute("colspan", "9");
  return [row, make("tr", "", details)];
}

function show() {
  const status = view.status;
  if (!status) return;
  const groups = status.groups ?? [], problems = status.problems ?? [];
  const group = groups.find(g => g.name === view.group) ?? groups.at(0);
  view.group = group?.name ?? "";
  document.title = `${problems.length ? "⚠ " : ""}${status.job} · Copse`;
  byId("job").textContent = status.job;
  byId("state").textContent = status.state;
  byId("state").className = `pill ${stateTones[status.state] ?? "bad"}`;
  byId("since").textContent = `started at ${clock(status.started)}, ${between(status.started, status.time)} ago`;
  fill("problems", [
    ...problems.slice(0, shownProblems).map(p => make("p", "", (p.group && groups.length > 1 ? `In group ${p.group}, ` : "") + p.text)),
    ...problems.length > shownProblems ? [make("p", "", `and ${count(problems.length - shownProblems, "more problem")}`)] : [],
  ]);
  fill("groups", groups.length > 1 ? groups.map(g => button(g.name, g === group, g.name)) : []);
  showTree(status, group);
  showPace(group);
  showVersions();
  if (view.runs) {
    const none = make("td", "muted", "None.");
    fill("runs", view.runs.runs?.flatMap(runRows) ?? [make("tr", "", none)]);
    byId("complete").textContent = `${view.runs.runs?.length === shownRuns ? `the newest ${shownRuns}; ` : ""}complete since ${clock(view.runs.completeSince)}`;
  }
}

/** Reads the newest versions within the bounds, and keeps the list free of gaps. @param {{since: string, until?: string}} bounds */
async function readVersions(bounds) {
  /** @type {HistoryPage} */
  const page = await call("GetHistory", {...bounds, omitRuns: true, limit: versionsAtOnce});
  const found = (page.topologies ?? []).filter(t => t.execution === view.status?.execution), full = found.length === versionsAtOnce;
  const known = (/** @type {Topology} */ t) => view.versions.some(v => v.group === t.group && v.version === t.version);
  const news = found.filter(t => !known(t));
  if (bounds.until) [view.versions, view.hasEarlier] = [[...view.versions, ...news], full];
  else if (full && news.length === found.length) [view.versions, view.hasEarlier] = [news, true];
  else view.versions = [...news, ...view.versions];
  if (!bounds.until && view.versions.length > maxVersions) [view.versions.length, view.hasEarlier] = [maxVersions, true];
}

async function readRuns() {
  view.runsRead = {at: Date.now(), event: view.status?.lastEvent ?? ""};
  view.runs = await call("GetHistory", {task: byId("task").value.trim(), ended: byId("ended").checked, omitTopologies: true, limit: shownRuns});
}

async function readStatus() {
  /** @type {JobStatus} */
  const status = await call("GetStatus", {});
  const before = view.status, at = Date.parse(status.time);
  if (before?.execution !== status.execution) [view.versions, view.past, view.rates] = [[], undefined, new Map()];
  // Those that run would crowd out all others.
  if (!before) byId("ended").checked = (status.groups ?? []).some(g => (g.members?.length ?? 0) > 16);
  view.status = status;
  for (const g of status.groups ?? []) {
    view.rates.set(g.name, [...(view.rates.get(g.name) ?? []).filter(s => at - s.at <= chartSpan), {at, rate: g.stepsPerSecond ?? 0}]);
  }
  const changed = status.lastEvent !== view.runsRead.event;
  if (changed) await readVersions({since: view.versions.at(0)?.time ?? status.started});
  if (changed || Date.now() - view.runsRead.at >= runsInterval) await readRuns();
}

/** @param {() => Promise<void>} read */
async function update(read) {
  let trouble = "";
  try {
    await read();
  } catch (error) {
    const lost = error instanceof TypeError || error instanceof DOMException;
    trouble = lost ? "The driver does not answer, so the job may have ended. This is the last that was seen." : String(error);
    view.runsRead.event = "";
  }
  byId("trouble").textContent = trouble;
  document.body.classList.toggle("stale", trouble !== "");
  show();
}

/** @param {string} id @param {string} attribute @param {(key: string) => void} choose */
function onChoice(id, attribute, choose) {
  const listener = (/** @type {Event} */ event) => {
    const target = /** @type {Element} */ (event.target), key = target.closest(`[${attribute}]`)?.getAttribute(attribute);
    if (!key || event instanceof KeyboardEvent && (event.key !== "Enter" || target.tagName === "BUTTON")) return;
    choose(key);
    show();
    /** @type {HTMLElement | null} */ (byId(id).querySelector(`[data-key="${CSS.escape(key)}"]`))?.focus();
  };
  for (const type of ["click", "keydown"]) byId(id).addEventListener(type, listener);
}

onChoice("groups", "data-key", name => [view.group, view.past] = [name, undefined]);
onChoice("runs", "data-key", number => view.openRun = view.openRun === number ? "" : number);
onChoice("tree", "data-id", id => {
  [byId("task").value, byId("ended").checked] = [id, false];
  update(readRuns);
});
onChoice("timeline", "data-key", key => {
  if (key === "earlier") update(() => readVersions({since: view.status?.started ?? "", until: view.versions.at(-1)?.time}));
  else view.past = view.versions.find(t => t.group === view.group && t.version === key);
});
for (const id of ["task", "ended"]) byId(id).addEventListener("input", () => update(readRuns));
addEventListener("resize", show);

(async () => {
  for (;;) {
    if (!document.hidden) await update(readStatus);
    await new Promise(resolve => setTimeout(resolve, pollInterval));
  }
})();
