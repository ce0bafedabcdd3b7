// Live charts, and the path from the sources through the view and the versions to the workers.

import { chart } from "./chart.js";
import { badge, card, facts, fill, h, table } from "./dom.js";
import { ago, count, duration, money, words } from "./format.js";
import { STALE_MS, worstLag } from "./health.js";
import { VERSION_COLUMNS } from "./versions.js";

const FEEDS_SHOWN = 2;
const VERSIONS_SHOWN = 10;

export function overview() {
  const charts = [
    chart("Lookups", "per second", "accent", "lookups_per_second"),
    chart("Mean lookup time", "ms", "violet", "mean_lookup_ms"),
    chart("Changes", "per second", "teal", "changes_per_second"),
    chart("Lag", "ms", "warn", "lag_ms"),
  ];
  const rest = h("div.stack");

  function update({ traffic, status, versions }) {
    for (const each of charts) each.update(traffic?.samples ?? []);
    const stops = [status && [sources(status), view(status), version(status)], traffic && workers(traffic)];
    fill(
      rest,
      (status || traffic) && card("From source to lookup", null, h("div.path", stops)),
      h("div.columns", versions && recentVersions(versions), status && tables(status)),
    );
  }

  return { element: h("div.stack", h("div.charts", charts.map((each) => each.element)), rest), update };
}

const stop = (title, [tone, verdict], pairs) =>
  h("div.stop", h("header", h("h3", title), badge(tone, verdict)), facts(pairs));

const lag = (ms) => duration(ms == null ? null : ms / 1000);

function sources({ view, gaps, cutoffs }) {
  const slowest = Object.entries(view.complete_at).sort(([, a], [, b]) => a - b);
  const times = Object.values(cutoffs).flatMap((each) => each.map((cutoff) => cutoff.as_of)).filter(Boolean);
  let verdict = ["good", "in step"];
  if (view.lag_ms > STALE_MS) verdict = ["bad", "behind"];
  if (view.lag_ms === null) verdict = ["warn", "unknown"];
  if (gaps.length) verdict = ["bad", "gap"];
  // A partition's feed is kafka:TOPIC:ID:PARTITION, which is too long to show.
  const feed = ([name, time]) => [h("span", { title: name }, name.replace(/^kafka:.*:/, "Kafka partition ")), ago(time)];
  return stop("Sources", verdict, [
    ["Oldest snapshot", times.length ? ago(Math.min(...times)) : "undated"],
    ["Open gaps", count(gaps.length)],
    ...(slowest.length ? slowest.slice(0, FEEDS_SHOWN).map(feed) : [["Feed", "/v1/changes"]]),
  ]);
}

function view({ view, kind }) {
  const readable = kind !== null && !view.problem;
  const shown = (value) => count(readable ? (value ?? 0) : null);
  return stop("Real-time view", readable ? ["good", "up"] : view.problem ? ["bad", "down"] : ["plain", "unknown"], [
    ["Waiting for a merge", shown(view.changes_waiting)],
    ["Changes in all", shown(view.counters.changes)],
    ["Rejected", shown(view.counters.rejects)],
    ["Ignored", shown(view.counters.ignored)],
  ]);
}

function version(status) {
  let verdict = status.jobs_running ? ["good", "current"] : ["warn", "no runner"];
  if (status.kind === null) verdict = ["bad", "none"];
  return stop(`Version ${status.version ?? ""}`, verdict, [
    ["Kind", status.kind ?? "–"],
    ["Age", duration(status.age_seconds)],
    ["Servable ads", count(status.servable_ads)],
    ["Median bid", money(status.median_bid_micros && Math.round(status.median_bid_micros))],
  ]);
}

function workers({ workers, problem }) {
  const ready = workers.filter((each) => each.ready);
  let verdict = ready.length < workers.length ? ["warn", "not ready"] : ["good", "serving"];
  if (problem || worstLag(workers) > STALE_MS) verdict = ["bad", "behind"];
  return stop("Workers", verdict, [
    ["Ready", `${ready.length} of ${workers.length}`],
    ["On version", [...new Set(ready.map((each) => each.version))].join(", ") || "–"],
    ["Overlay rows", count(Math.max(...workers.map((each) => each.overlay_rows)))],
    ["Lag", lag(ready.length ? worstLag(workers) : null)],
  ]);
}

const recentVersions = (versions) =>
  card(
    "Recent versions",
    h("a.note", { href: "#versions" }, "All versions"),
    table(VERSION_COLUMNS, versions.slice(-VERSIONS_SHOWN).reverse(), "No version has been built."),
  );

function tables({ rows, rejected, cutoffs, version }) {
  const asOf = (name) => cutoffs[name]?.map((each) => (each.as_of ? ago(each.as_of) : "undated")).join(", ");
  const columns = [
    ["Table", words],
    ["Snapshot", (name) => h("span.faint", asOf(name))],
    ["#Rows", (name) => count(rows[name])],
    ["#Rejected", (name) => (rejected[name] ? badge("warn", count(rejected[name])) : "0")],
  ];
  return card("Tables", version && h("span.note", `in version ${version}`), table(columns, Object.keys(rows)));
}
