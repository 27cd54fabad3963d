// One thing that awaits a person, with the means to settle it.
import { post } from "./api.js";
import { args, count, h, href, notice, paged, sentence, tag, when } from "./dom.js";
import { button, form, report, textbox, WORDLESS } from "./forms.js";
import { call, evidence, resolver } from "./settling.js";
import { why, withPatch } from "./text.js";

const MOST_AT_ONCE = 200; // gates that one press answers
const LABELS = {
  file: "Plan",
  plan: "Approval",
  revision: "Revision",
  child: "Child plan",
  confirm: "Confirm",
  ask: "Ask",
  question: "Question",
  doubt: "In doubt",
  output: "Output",
  base: "Failing check",
  budget: "Budget",
  stopped: "Stopped",
  failed: "Failed",
  batch: "Batch",
};
const ONWARD = {
  resume: ["Resume", (run) => `Run ${run} was resumed.`],
  retry: ["Retry what failed", (run) => `The failed steps of ${run} are tried again.`],
};

export const onwardButton = (action) => action && button(ONWARD[action][0], action, "primary");
export const goOn = (action, run) => post(action, { run }).then(() => ONWARD[action][1](run));

function controls({ kind, run, id, digest, serial, verdicts, path, onward, barred }) {
  if (barred) return h("p.muted", `You are ${barred}, and may not answer`);
  const about = `${run} / ${id}`;
  const send = (value, said) =>
    post("answer", { run, step: id, digest: digest ?? "", value }).then(() => `You ${said}.`);
  switch (kind) {
    case "confirm":
      return form(
        about,
        (choice) => send(choice === "yes", `${choice === "yes" ? "confirmed" : "refused"} ${about}`),
        button("Confirm", "yes", "primary"),
        button("Refuse", "no"),
      );
    case "ask":
    case "question":
      return form(
        about,
        (choice, { text }) =>
          choice === "text"
            ? send(text, `answered ${about}: ${text}`)
            : send(choice === "yes", `answered ${about}: ${choice}`),
        textbox("Your answer", { required: true, rows: null }, "input"),
        button("Answer", "text", "primary"),
        ["Yes", "No"].map((word) => button(word, word.toLowerCase(), "", WORDLESS)),
      );
    case "doubt":
    case "output":
      return verdicts.length > 0 && resolver(run, id, serial, verdicts);
    case "base":
      return form(
        about,
        (value) => send(value, value === "waive" ? "waived the check" : "held the steps to the check"),
        button("Waive the check", "waive"),
        button("Retry", "retry"),
      );
    case "budget":
      return form(about, () => goOn("resume", run), button("Resume", "resume"));
    case "stopped":
    case "failed":
      return form(
        `Run ${run}`,
        (action) => goOn(action, run),
        onwardButton(onward),
        h("a.button", { href: href({ run }) }, "Open"),
      );
    case "batch":
      return h("code", "foreplan resume --all");
    default:
      return h("a.button.primary", { href: href(path ? { plan: path } : { review: run, step: id }) }, "Review");
  }
}

/** A step's gates, over its items or a batch's rows. The buttons below answer just those that are listed. */
function several({ gates, more }, named) {
  const [first] = gates;
  const all = gates.length;
  const act = async (choice) => {
    const shown = gates.map(({ run, id, digest }) => [run, id, digest]);
    const answered = await post("answer_all", { step: first.written, gates: shown, value: choice === "yes" });
    if (answered < all)
      report(
        `${count(all - answered)} of ${count(all)} had changed or been answered, and got no answer from you.`,
        "warn",
      );
    return (
      answered > 0 &&
      `You ${choice === "yes" ? "confirmed" : "refused"} ${count(answered, "call")} of ${first.written}.`
    );
  };
  const name = ({ run, id, written }) => [named && run, (!named || id !== written) && id].filter(Boolean).join(" / ");
  const alike = gates.every(({ text }) => text === first.text);
  const row = (item) =>
    h(
      "li",
      h("p.where", h("a", { href: href({ run: item.run, step: item.id }) }, name(item))),
      h("div", !alike && h("p.prose", item.text), args(item.args) || item.note),
      controls(item),
    );
  return h(
    "li.prompt.several",
    h("div.tags", tag("Confirm", "warn"), first.environment && tag(first.environment)),
    h(
      "div.about",
      h("p.text", alike ? sentence(first.text) : first.written),
      h(
        "p.where",
        named && `${first.plan ?? first.run} / `,
        `${first.written} · ${count(all + more, "call")}`,
        first.for && ` · for ${first.for}`,
      ),
      h("ul.gates", gates.map(row)),
      form(
        `${first.plan ?? first.run} / all of ${first.written}`,
        act,
        h("span.where.grow", more > 0 && `${count(more)} more will be listed once these are answered.`),
        button(`Confirm all ${count(all)}`, "yes", "primary"),
        button(`Refuse all ${count(all)}`, "no"),
      ),
    ),
  );
}

function grouped(items) {
  const key = (item, n) =>
    item.kind === "confirm" && !item.barred
      ? JSON.stringify([item.plan ?? item.run, item.written, item.environment])
      : n;
  return [...Map.groupBy(items, key).values()].map((gates) =>
    gates.length > 1
      ? { gates: gates.slice(0, MOST_AT_ONCE), more: Math.max(gates.length - MOST_AT_ONCE, 0) }
      : gates[0],
  );
}

function prompt(item, named) {
  if (item.gates) return several(item, named);
  const { kind, run, id, path } = item;
  const [text] = item.scope ? withPatch(item.text) : [item.text];
  const link = (words, step) => h("a", { href: href({ run, step }) }, words);
  const isStep = ["confirm", "ask", "doubt", "output"].includes(kind);
  const where = [named && run && link(run), isStep ? link(id, id) : id || path].filter(Boolean);
  return h(
    "li.prompt",
    h(
      "div.tags",
      tag(item.scope ? "More files" : LABELS[kind], ["doubt", "failed"].includes(kind) ? "bad" : "warn"),
      item.environment && tag(item.environment),
    ),
    h(
      "div.about",
      item.problem && h("p.text", item.problem),
      item.problem ? why(text) : kind === "base" ? why(text, "p.text") : h("p.text", sentence(text)),
      h(
        "p.where",
        where.map((part, n) => [n ? " / " : "", part]),
        item.note && ` · ${item.note}`,
        item.for && ` · for ${item.for}`,
        item.expires && ` · expires ${when(item.expires)}`,
      ),
      item.step ? call(item.step, item.args, item.receipt) : args(item.args),
      item.evidence?.map(evidence),
    ),
    h("div.controls", controls(item)),
  );
}

/** When prompts shift, the pointer is ignored for a moment: a click meant for one must not confirm another. */
export function promptList(named, size) {
  const list = paged("ul.card", (item) => prompt(item, named), size);
  const { show } = list;
  let before = [];
  let timer;
  list.show = (all) => {
    const items = grouped(all);
    const keys = items.map((item) => JSON.stringify(item));
    if (before.some((key, n) => key !== keys[n])) {
      list.classList.add("shifting");
      clearTimeout(timer);
      timer = setTimeout(() => list.classList.remove("shifting"), 700);
    }
    before = keys;
    return show(items);
  };
  return list;
}

export const outdated = (run) =>
  notice(
    `The configuration or the tools have changed. Run ${run} keeps the earlier ones until it stops. ` +
      "To use the new ones now, interrupt it and resume it.",
    "warn",
  );
