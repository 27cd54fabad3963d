// A run as it goes.
import { button, follow, form, get, post } from "./api.js";
import {
  args,
  block,
  count,
  fill,
  h,
  href,
  keyed,
  notice,
  paged,
  region,
  section,
  sentence,
  spell,
  state,
  stats,
  tag,
  when,
} from "./dom.js";
import { graph } from "./graph.js";
import { outdated, promptList } from "./prompts.js";
import { stepPanel, told } from "./step.js";
import { timeline } from "./timeline.js";

const RECENT = 400; // entries of activity; foreplan log has them all
const STATES = ["in_doubt", "failed", "waiting", "running", "pending", "done", "skipped", "waived", "undone"];

function cost({ cost: dollars, calls, input_tokens, output_tokens }) {
  const tokens = input_tokens + output_tokens;
  return [dollars, calls > 0 && h("small", ` (${count(calls, "call")}${tokens ? `, ${count(tokens, "token")}` : ""})`)];
}

function steering(run, name, live, here, pausing) {
  const act = async (action) => {
    if (action !== "cancel" || confirm("Cancel this run for good? Effects that have happened will stand, and clean-ups will run."))
      await post(action, { run });
  };
  return (
    !["done", "cancelled", "undone"].includes(name) &&
    form(
      act,
      live && here && button(pausing ? "Interrupting…" : "Interrupt", "interrupt", "", { disabled: pausing }),
      !live && button("Resume", "resume", name === "interrupted" ? "primary" : ""),
      button("Cancel run", "cancel", "danger"),
    )
  );
}

const ACTED = { true: "after it had acted", false: "and did not act", null: "and may have acted" };

const receipt = (r) =>
  h(
    "li",
    h(
      "span.heading",
      h("code.id", r.step),
      h("code.title", r.tool ?? r.command),
      !r.ok && tag(`failed, ${ACTED[r.acted]}`, "bad"),
      r.acted !== false &&
        (r.undone_at ? tag("undone") : r.reversible ? tag("can be undone") : tag("irreversible", "bad")),
    ),
    args(r.args),
    r.output && block(r.output),
    h(
      "p.muted",
      `${when(r.at)} · version ${r.version}, approved by ${r.approved_by}`,
      r.confirmed_by && ` · confirmed by ${r.confirmed_by}`,
      r.environment && ` · in ${r.environment}`,
      r.inputs_by && ` · inputs chosen by ${r.inputs_by}`,
      r.settled_by && ` · settled by ${r.settled_by}`,
      " · key ",
      h("code", r.key.slice(0, 12)),
    ),
  );

const JOINED = {
  unfinished: "This run was begun earlier; no new one was made.",
  ended: "This run had already ended, so nothing was run. For a new one, run its plan again.",
};

export function runPage(root, { run, joined }, signal) {
  const data = { shape: [] };
  let rows = new Map(); // by step: state, reason, attempts, and marks that change when its details do
  let spans = [];
  let entries = [];
  let tab = "Steps";
  let selected, receipted;

  const choose = (id) => {
    view.select((selected = id));
    update();
    if (!view.contains(document.activeElement) || !document.activeElement.matches(":focus-visible"))
      panel.parentNode.scrollIntoView({ block: "nearest" });
  };
  const keys = keyed("span.keys", ([name, n]) => h(`span.state.${name}`, `${count(n)} ${name.replace("_", " ")}`));
  const view = graph({ look: (id) => rows.get(id)[0], chosen: choose, legend: keys });
  const panel = stepPanel(run, signal);
  const notices = region("div", (problem, fault, stale, notes) => [
    notice(problem),
    notice(fault),
    notice(JOINED[joined], "plain"),
    stale && outdated(run),
    notes?.map((note) => notice(note, "plain")),
  ]);
  const title = region("div", (text, name, reason) => [
    h("h1", text, h("span", { role: "status" }, state(name))),
    reason && h("p.prose.muted", sentence(reason)),
  ]);
  const controls = region("div.controls", (...given) => steering(run, ...given));
  const figures = region("div", (passed, total, clock, usage) =>
    stats(["Steps", `${count(passed)} / ${count(total)}`], ["Worked", clock], ["Cost", cost(usage)]),
  );
  const facts = region("div", (version, branch, inputs, environment) =>
    stats(
      environment && ["Environment", environment],
      ["Plan", h("a", { href: href({ review: run }) }, `version ${version}`)],
      branch && ["Branch", h("code", branch)],
      ...Object.entries(inputs).map(([name, value]) => [name, h("code", JSON.stringify(value))]),
    ),
  );
  const prompts = promptList(false, 10);
  const problems = region("div", (items) =>
    items.map(({ text, commands }) => h("div", notice(text, "warn"), block(commands.join("\n")))),
  );
  const output = region("div", (text) => text != null && section("Output", block(text)));
  const lanes = region("div", (length, open, clock, live) => timeline([...spans, ...open], clock, live, choose));

  const table = paged(
    "ul.card",
    ([id, text, name, reason, attempts]) =>
      h(
        "li",
        h(
          "button.row",
          { type: "button", "data-step": id, onclick: () => choose(id) },
          state(name),
          h("span.name", h("code.id", id), h("span", text)),
          h("span.reason", attempts > 1 && `attempt ${attempts}${reason && " · "}`, reason.split("\n")[0]),
        ),
      ),
    50,
  );
  const search = h("input", {
    type: "search",
    "aria-label": "Find a step",
    placeholder: "Find a step",
    oninput: update,
  });
  const only = h(
    "select",
    { "aria-label": "State", onchange: update },
    h("option", { value: "" }, "All states"),
    STATES.map((name) => h("option", { value: name }, name.replace("_", " "))),
  );
  const receipts = paged("ul.card.list", receipt, 50);
  const none = h("p.empty", "No effect has left a receipt.");
  const story = keyed("ul.card.story", (entry) => told(entry, true));
  const panes = {
    Steps: h("div", h("div.filters", search, only), table),
    Receipts: h("div", none, receipts),
    Activity: story,
  };
  const tabs = Object.keys(panes).map((name) =>
    h("button.tab", { type: "button", onclick: () => ((tab = name), update()) }, name),
  );
  const whole = h(
    "div",
    h("header", h("div.split", title, controls), h("div.figures", figures, facts)),
    h("section", prompts, problems),
    output,
    h("section", view),
    section(["Lanes ", h("small", "time in which nothing ran is left out")], lanes),
    h("div.columns.even", h("section", h("div.tabs", tabs), Object.values(panes)), h("aside", panel)),
  );
  fill(root, notices);

  function update() {
    const counts = Map.groupBy(data.shape, ({ id }) => rows.get(id)[0]);
    document.title = `${run} (${data.state}) · Foreplan`;
    title.show(data.title, data.state, data.reason);
    controls.show(data.state, data.live, data.here, data.pausing);
    figures.show(data.passed, data.total, spell(data.clock), data.usage);
    facts.show(data.version, data.branch, data.inputs, data.environment);
    prompts.show(data.prompts);
    problems.show(data.problems);
    output.show(data.output);
    keys.show(STATES.filter((name) => counts.has(name)).map((name) => [name, counts.get(name).length]));
    lanes.show(spans.length, data.open, data.clock, data.live);
    panel.show(
      data.shape.find(({ id }) => id === selected),
      rows.get(selected),
    );
    Object.entries(panes).forEach(([name, pane], n) => {
      pane.hidden = name !== tab;
      tabs[n].ariaPressed = name === tab;
    });
    tabs[1].dataset.count = data.receipts[0] || "";
    none.hidden = data.receipts[0] > 0;
    if (tab === "Activity") story.show(entries);
    if (tab === "Receipts" && receipted !== data.receipts) {
      receipted = data.receipts;
      get("receipts", { run }).then(receipts.show, () => (receipted = null));
    }
    if (tab !== "Steps") return;
    // In a long run, what needs attention comes first.
    const order = data.shape.length > 100 ? STATES.flatMap((name) => counts.get(name) ?? []) : data.shape;
    const [filter, words] = [only.value, search.value.toLowerCase()];
    const wanted = ({ id, title }) =>
      (!filter || rows.get(id)[0] === filter) && `${id} ${title}`.toLowerCase().includes(words);
    table.show(order.filter(wanted).map(({ id, title }) => [id, title, ...rows.get(id).slice(0, 3)]));
    for (const row of table.querySelectorAll(".row")) row.ariaCurrent = row.dataset.step === selected;
  }

  follow({ run }, signal, ({ changed, ended, story: more, ...news }, first) => {
    Object.assign(data, news);
    notices.show(data.problem, data.fault, data.outdated.includes(run), data.notes);
    if (!data.state) return;
    if (!whole.isConnected) root.append(whole);
    if (first) [spans, entries] = [[], []];
    entries = (more ?? []).toReversed().concat(entries).slice(0, RECENT);
    if (news.shape) rows = new Map();
    for (const [id, row] of Object.entries(changed ?? {})) rows.set(id, row);
    spans = spans.concat(ended ?? []);
    if (news.shape) view.show(news.shape);
    else if (changed) view.draw();
    update();
  });
}
