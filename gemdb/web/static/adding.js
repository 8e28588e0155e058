// Adding files and syncing the server's folder, and the report of either.
//
// A line of the report is {name, outcome, details, trouble}.

import { send, server } from "./api.js";
import { $, count, dotted, h, sentence } from "./dom.js";
import { inMemory, onPicked, walk } from "./files.js";
import { edited, set, state, watch } from "./state.js";

const OUTCOMES = ["added", "updated", "moved", "removed"];
const UNCHANGED = "unchanged"; // The server's reason for skipping a file that it has already.
const PATIENCE = 600; // Seconds for one file: a long recording must be transcribed.
const PROGRESS_MS = 1000;

let queue = Promise.resolve(); // Files that are dropped meanwhile wait their turn.

const report = (changes) => set({ report: { lines: [], ...state.report, ...changes } });
const isTrouble = ({ reason }) => reason !== UNCHANGED;

const counts = (answer, tense = "") =>
  OUTCOMES.filter((each) => answer[each]?.length).map(
    (each) => `${count(answer[each].length, "song")} ${tense}${each}`,
  );

/** Run `work()`, which gives the report's last changes, after whatever is under way. */
function inTurn(title, work) {
  queue = queue.then(async () => {
    report({ title, busy: true, canApply: false });
    const last = await work().catch((error) => ({ title: sentence(error.message) }));
    report({ ...last, busy: false });
    edited("songEdits");
  });
}

/** Add files, and the files in folders. */
export const addSongs = (items) =>
  inTurn("Adding…", async () => {
    if (state.report.isOfSync) report({ lines: [], isOfSync: false });
    let stopped = null; // Why the files that are left are not sent.
    for await (const { name, open } of walk(items)) {
      report({ title: `Adding ${name}…` });
      const line = await (stopped ? Promise.reject(stopped) : add(open)).catch((error) => {
        if ([401, 403, "offline"].includes(error.status)) stopped = error;
        const advice = error.status === 413 ? ["Add it with “gemdb add”, which has no limit."] : [];
        return { outcome: "not added", details: [sentence(error.message), ...advice], trouble: true };
      });
      report({ lines: [...state.report.lines, { name, ...line }] });
    }
    const { lines } = state.report;
    const added = lines.reduce((sum, line) => sum + (line.added ?? 0), 0);
    const troubles = lines.filter((line) => line.trouble).length;
    const title = `${count(added, "song")} added from ${count(lines.length, "file")}`;
    return { title: dotted(title, troubles && `${count(troubles, "file")} to check`) };
  });

async function add(open) {
  const form = { file: await inMemory(await open()), keep: true };
  const answer = await send("POST", "songs", { form, patience: PATIENCE });
  const reasons = answer.skipped.filter(isTrouble).map(({ reason }) => reason);
  return {
    outcome: counts(answer).join(", ") || (reasons.length ? "not added" : "already there"),
    details: [...reasons, ...(answer.notices ?? [])].map(sentence),
    trouble: reasons.length > 0,
    added: answer.added.length,
  };
}

const sync = (dryRun) =>
  inTurn("Reading the folder…", async () => {
    report({ lines: [], isOfSync: true });
    const options = { query: { dry_run: dryRun }, patience: Infinity };
    const syncing = send("POST", "sync", options);
    const timer = setInterval(showProgress, PROGRESS_MS);
    const answer = await syncing.finally(() => clearInterval(timer));
    const tense = dryRun ? "would be " : "";
    const lines = [
      ...answer.notices.map((name) => ({ name, trouble: true })),
      ...OUTCOMES.flatMap((each) => answer[each].map((name) => ({ name, outcome: tense + each }))),
      ...answer.skipped.filter(isTrouble).map(({ source: name, reason }) => {
        return { name, outcome: "skipped", details: [sentence(reason)], trouble: true };
      }),
    ];
    const changes = counts(answer, tense).join(", ");
    const title = changes ? (dryRun ? changes : `Synced: ${changes}`) : "Nothing has changed";
    return { title, lines, canApply: dryRun && Boolean(changes) };
  });

async function showProgress() {
  const { running, done, total } = await send("GET", "sync", { quietly: true }).catch(() => ({}));
  if (running && total && state.report?.busy) {
    report({ title: `Reading the folder: ${done.toLocaleString("en")} of ${count(total, "file")}…` });
  }
}

let drawn = []; // A folder can have thousands of files, so only new lines are drawn.

watch(["report"], () => {
  const { title, lines = [], busy, canApply } = state.report ?? {};
  $("#report").hidden = !state.report;
  $("#report h2").textContent = title ?? "";
  $("#close-report").hidden = $("#sync").disabled = $("#preview").disabled = Boolean(busy);
  $("#apply").hidden = !canApply;
  if (lines[0] !== drawn[0]) $("#report ul").replaceChildren();
  for (const { name, outcome, details = [], trouble } of lines.slice($("#report ul").children.length)) {
    const parts = [h("strong", {}, name), outcome && `: ${outcome}`];
    const more = details.map((detail) => h("p", { class: "quiet" }, detail));
    $("#report ul").append(h("li", { class: trouble ? "trouble" : "" }, ...parts, ...more));
  }
  drawn = lines;
});

onPicked($("#add"), $("#scores"), addSongs);
$("#syncing").hidden = !server.syncs;
$("#preview").addEventListener("click", () => sync(true));
for (const each of [$("#sync"), $("#apply")]) each.addEventListener("click", () => sync(false));
$("#close-report").addEventListener("click", () => set({ report: null }));
