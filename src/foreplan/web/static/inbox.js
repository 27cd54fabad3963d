// The first page: all that awaits a person, then the runs and the plans.
import { follow } from "./api.js";
import { count, fill, h, href, notice, paged, region, section, sentence, state, when } from "./dom.js";
import { outdated, promptList } from "./prompts.js";

const row = (place, name, title, id, reason, ...figures) =>
  h(
    "li",
    h(
      "a.row",
      { href: href(place) },
      state(name),
      h("span.name", h("strong", title), h("code", id)),
      h("span.reason", sentence(reason.split("\n")[0])),
      figures.map((figure) => h("span.figure", figure)),
    ),
  );

// The runs of a batch share a title, and their ids are hashes: only the inputs tell them apart.
function about(inputs) {
  const text = Object.entries(inputs)
    .map(([name, value]) => `${name} = ${JSON.stringify(value)}`)
    .join(", ");
  return text.length > 120 ? `${text.slice(0, 119)}…` : text;
}

const standstill = ({ run, title, state, reason, fault, onward, inputs }) => ({
  kind: state === "failed" && !fault ? "failed" : "stopped",
  run,
  problem: title,
  text: state === "waiting" && !fault ? `No process has taken it up. It stopped because ${reason}` : reason,
  note: about(inputs),
  onward,
});

export function inboxPage(root, place, signal) {
  const data = {};
  const problem = region("div", (text, stale) => [notice(text), stale.map(outdated)]);
  const awaiting = promptList(true, 50);
  const runs = paged("ul.card", ({ run, state, title, inputs, reason, passed, total, at }) => {
    const name = [title, about(inputs)].filter(Boolean).join(" · ");
    return row({ run }, state, name, run, reason, `${count(passed)} / ${count(total)}`, when(at));
  });
  const plans = paged("ul.card", ({ path, state, title, reason, steps: total }) =>
    row({ plan: path }, state, title, path, reason, "", total == null ? "" : count(total, "step")),
  );
  const calm = region(
    "div",
    (quiet, bare, folder) =>
      quiet &&
      h(
        "p.empty",
        "Nothing awaits you.",
        bare && [
          " Write a plan in ",
          h("code", `${folder}/`),
          ", or ask for one with ",
          h("code", 'foreplan plan "GOAL"'),
          ".",
        ],
      ),
  );
  const older = region(
    "p.muted",
    (n) => n > 0 && `${count(n, "older run")} not shown. foreplan report covers them all.`,
  );
  const [ofRuns, ofPlans] = [section("Runs", runs, older), section("Plans", plans)];
  const whole = h("div", problem, h("h1", "Inbox"), h("section", calm, awaiting), ofRuns, ofPlans);

  follow({}, signal, (news) => {
    Object.assign(data, news);
    if (!whole.isConnected) fill(root, whole);
    problem.show(data.problem, data.outdated);
    if (!data.runs) return;
    const files = data.plans.filter((plan) => plan.state === "unapproved");
    const stuck = data.runs.filter((run) => run.stuck).map(standstill);
    const items = [
      ...data.runs.flatMap((run) =>
        run.prompts.map((prompt) => ({ ...prompt, plan: run.path, note: about(run.inputs) })),
      ),
      ...stuck.filter(({ kind }) => kind === "stopped"),
      ...data.batches.map(({ batch, source, rows, unstarted }) => ({
        kind: "batch",
        id: batch,
        text: `${count(unstarted)} of its ${count(rows, "row")} have not started`,
        note: source,
      })),
      ...files.map(({ path, title, steps: total, reason }) => ({
        kind: "file",
        path,
        text: title,
        note: `${count(total, "step")} · ${reason}`,
      })),
      ...stuck.filter(({ kind }) => kind === "failed").toReversed(),
    ];
    const others = data.plans.filter((plan) => plan.state !== "unapproved");
    document.title = `${items.length ? `(${items.length}) ` : ""}Inbox · Foreplan`;
    calm.show(!items.length, !data.plans.length && !data.runs.length, data.folder);
    awaiting.show(items);
    runs.show(data.runs.toSorted((a, b) => b.at - a.at).map(({ prompts, ...run }) => run));
    older.show(data.older);
    plans.show(others);
    [ofRuns.hidden, ofPlans.hidden] = [!data.runs.length, !others.length];
  });
}
