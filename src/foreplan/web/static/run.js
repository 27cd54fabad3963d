// A run as it goes.
import { follow, get, post } from "./api.js";
import { branch } from "./branch.js";
import {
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
  setAddress,
  spell,
  state,
  stats,
} from "./dom.js";
import { button, form } from "./forms.js";
import { graph } from "./graph.js";
import { items } from "./items.js";
import { goOn, onwardButton, outdated, promptList } from "./prompts.js";
import { receipt } from "./settling.js";
import { stepPanel, told } from "./step.js";
import { why } from "./text.js";
import { timeline } from "./timeline.js";
import { atWork, mergeQueue, waits } from "./work.js";

const RECENT = 400; // entries of activity; foreplan log has them all
const STATES = ["in_doubt", "failed", "waiting", "running", "pending", "done", "skipped", "waived", "undone"];
const ENDED = ["done", "cancelled", "undone"];
const CANCEL = "Cancel this run for good? Effects that have happened will stand, and clean-ups will run.";

function cost({ cost: dollars, calls, input_tokens, output_tokens }) {
  const tokens = input_tokens + output_tokens;
  return [dollars, calls > 0 && h("small", ` (${count(calls, "call")}${tokens ? `, ${count(tokens, "token")}` : ""})`)];
}

function steering(run, name, live, here, pausing, winding, onward, undoable) {
  const act = async (action) => {
    if (action === onward) return goOn(action, run);
    if (action === "cancel" && !confirm(CANCEL)) return;
    await post(action, { run });
    return `Run ${run} is ${action === "cancel" ? "cancelled" : "interrupted"}. Calls that must not be cut off finish first.`;
  };
  return (
    (undoable || !ENDED.includes(name)) &&
    form(
      `Run ${run}`,
      act,
      live && here && button(pausing ? "Interrupting…" : "Interrupt", "interrupt", "", { disabled: pausing }),
      onwardButton(onward),
      undoable && h("a.button", { href: href({ undo: run }) }, "Undo…"),
      winding && live && button("Winding down…", "", "", { disabled: true }),
      !winding && !ENDED.includes(name) && button("Cancel run", "cancel", "danger"),
    )
  );
}

const JOINED = {
  unfinished: "This run was begun earlier; no new one was made.",
  ended: "This run had already ended, so nothing was run. For a new one, run its plan again.",
};

export function runPage(root, { run, joined, step: addressed }, signal) {
  const data = { shape: [] };
  let rows = new Map(); // by step: state, reason, attempts, and values that change when its details do
  let spans = [];
  let entries = [];
  let tab = "Steps";
  let selected = addressed;
  let receipted;

  const choose = (id) => {
    view.select(opened.top((selected = id)));
    setAddress({ run, step: id });
    update();
    const stays = !opened.hidden && opened.top(id) === id; // its items have just opened, under the graph
    if (!stays && !(view.contains(document.activeElement) && document.activeElement.matches(":focus-visible")))
      panel.parentNode.scrollIntoView({ block: "nearest" });
  };
  const keys = keyed("span.keys", ([name, n]) => h(`span.state.${name}`, `${count(n)} ${name.replace("_", " ")}`));
  const opened = items((id) => rows.get(id), choose);
  const view = graph({ look: opened.look, tally: opened.tally, chosen: choose, legend: keys });
  view.append(opened);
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
    why(reason),
  ]);
  const controls = region("div.controls", (...given) => steering(run, ...given));
  const figures = region("div", (passed, total, clock, usage) =>
    stats(["Steps", `${count(passed)} / ${count(total)}`], ["Worked", clock], ["Cost", cost(usage)]),
  );
  const facts = region("div", (version, name, inputs, environment) =>
    stats(
      environment && ["Environment", environment],
      ["Plan", h("a", { href: href({ review: run }) }, `version ${version}`)],
      name && ["Branch", h("code", name)],
      ...Object.entries(inputs).map(([name, value]) => [name, h("code", JSON.stringify(value))]),
    ),
  );
  const prompts = promptList(false, 10);
  const problems = region("div", (all) =>
    all.map(({ text, step, commands }) =>
      commands.length
        ? h("div", notice(text, "warn"), block(commands.join("\n")))
        : notice(text, "warn", h("a.button", { href: href({ run, step }), "data-choose": step }, "Look and settle")),
    ),
  );
  const output = region("div", (text) => text != null && section("Output", block(text)));
  const lanes = region("div", (length, open, clock, live) => timeline([...spans, ...open], clock, live, choose));

  const [work, queue, waiting, delivery] = [atWork(run, signal), mergeQueue(run), waits(run), branch(run)];
  const followLink = (event) => {
    const link = event.target.closest("[data-choose]");
    if (!link || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    choose(link.dataset.choose);
  };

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
          h("span.reason", attempts > 1 && `started ${attempts} times${reason && " · "}`, reason.split("\n")[0]),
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
  const receipts = paged("ul.card.list", (it) => h("li", receipt(it)), 50);
  const none = h("p.empty", "No effect has left a receipt.");
  const story = keyed("ul.card.story", (entry) => told(entry, run));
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
    { onclick: followLink },
    h("header", h("div.split", title, controls), h("div.figures", figures, facts)),
    h("section", prompts, problems),
    output,
    waiting,
    delivery,
    h("section", view),
    work,
    queue,
    section(["Lanes ", h("small", "time in which nothing ran is left out")], lanes),
    h("div.columns.even", h("section", h("div.tabs", tabs), Object.values(panes)), h("aside", panel)),
  );
  fill(root, notices);

  function update() {
    const counts = Map.groupBy(data.shape, ({ id }) => rows.get(id)[0]);
    document.title = `${run} (${data.state}) · Foreplan`;
    title.show(data.title, data.state, data.reason);
    controls.show(data.state, data.live, data.here, data.pausing, data.winding, data.onward, data.undoable);
    queue.show(data.branch, data.landed, data.queue);
    waiting.show(data.waits);
    delivery.show(data);
    opened.show(selected);
    work.show(data.work);
    figures.show(data.passed, data.total, spell(data.clock), data.usage);
    facts.show(data.version, data.branch, data.inputs, data.environment);
    prompts.show(data.prompts);
    problems.show(data.problems);
    output.show(data.output);
    keys.show(STATES.filter((name) => counts.has(name)).map((name) => [name, counts.get(name).length]));
    lanes.show(spans.length, data.open, data.clock, data.live);
    const running = rows.get(selected)?.[0] === "running" || data.work.some(({ id }) => id === selected);
    panel.show(selected, data.shape.find(({ id }) => id === selected)?.title, rows.get(selected), running, data.at);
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
    const wanted = ({ id, title, head }) =>
      (!head || filter || words || head === opened.top(selected)) &&
      (!filter || rows.get(id)[0] === filter) &&
      `${id} ${title}`.toLowerCase().includes(words);
    table.show(order.filter(wanted).map(({ id, title }) => [id, title, opened.look(id), ...rows.get(id).slice(1, 3)]));
    for (const row of table.querySelectorAll(".row")) row.ariaCurrent = row.dataset.step === selected;
  }

  follow({ run }, signal, ({ changed, ended, story: more, ...news }, first) => {
    Object.assign(data, news);
    notices.show(data.problem, data.fault, data.outdated.includes(run), data.notes);
    if (!data.state) return;
    const opening = !whole.isConnected;
    if (opening) root.append(whole);
    if (first) [spans, entries] = [[], []];
    entries = (more ?? []).toReversed().concat(entries).slice(0, RECENT);
    if (news.shape) rows = new Map();
    for (const [id, row] of Object.entries(changed ?? {})) rows.set(id, row);
    spans = spans.concat(ended ?? []);
    if (news.shape) view.show(opened.fold(news.shape));
    else if (changed) view.draw();
    if (opening && selected) choose(selected);
    else update();
  });
}
