// One thing that awaits a person, with the means to settle it.
import { button, form, post } from "./api.js";
import { args, block, h, href, notice, paged, sentence, tag, when } from "./dom.js";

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
};

/** Settles a step. Each button names the fact under which it is right. */
export function resolver(run, step, serial, verdicts) {
  const done = verdicts.find(({ verdict }) => verdict === "done");
  return form(
    (verdict, { text }) => post("resolve", { run, step, serial, verdict, text }),
    done &&
      h("textarea", {
        name: "text",
        rows: 1,
        "aria-label": "Its output, as JSON",
        placeholder: `Its output, as JSON, ${done.needed ? "which is needed" : "if it is known"}`,
      }),
    verdicts.map(({ verdict, when: fact, does }) =>
      button(fact ? sentence(`${fact}: ${verdict}`) : { done: "Done", retry: "Retry", failed: "Give up" }[verdict], verdict, "", { title: does }),
    ),
  );
}

function controls({ kind, run, id, digest, serial, verdicts, path }) {
  const answer = (choice, { text }) =>
    post("answer", { run, step: id, digest: digest ?? "", value: choice === "text" ? text : choice === "yes" });
  switch (kind) {
    case "confirm":
      return form(answer, button("Confirm", "yes", "primary"), button("Refuse", "no"));
    case "ask":
    case "question":
      return form(
        answer,
        h("input", {
          name: "text",
          required: true,
          autocomplete: "off",
          "aria-label": "Your answer",
          placeholder: "Your answer",
        }),
        button("Answer", "text", "primary"),
        ["Yes", "No"].map((word) => button(word, word.toLowerCase(), "", { formnovalidate: true })),
      );
    case "doubt":
    case "output":
      return resolver(run, id, serial, verdicts);
    case "base":
      return form(
        (value) => post("answer", { run, step: id, digest, value }),
        button("Waive the check", "waive"),
        button("Retry", "retry"),
      );
    case "budget":
      return form(() => post("resume", { run }), button("Resume", "resume"));
    default:
      return h("a.button.primary", { href: href(path ? { plan: path } : { review: run, step: id }) }, "Review");
  }
}

function prompt(item, named) {
  const { kind, run, id, text, path } = item;
  const where = [named && run && h("a", { href: href({ run }) }, run), id || path].filter(Boolean);
  return h(
    "li.prompt",
    h("div", tag(LABELS[kind], kind === "doubt" ? "bad" : "warn"), item.environment && tag(item.environment)),
    h(
      "div.about",
      item.problem && h("p.text", item.problem),
      h(item.problem ? "p.prose.muted" : "p.text", sentence(text)),
      h(
        "p.where",
        where.map((part, n) => [n ? " / " : "", part]),
        item.note && ` · ${item.note}`,
        item.for && ` · for ${item.for}`,
        item.expires && ` · expires ${when(item.expires)}`,
      ),
      args(item.args),
      item.evidence?.map(({ step, output, at }) =>
        h("div", h("p.where", h("code", step), ` ended at ${when(at)}`), output && block(output)),
      ),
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
  list.show = (items) => {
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
