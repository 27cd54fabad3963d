// A finished run's branch: shipping it, and planning more work on it.
import { post } from "./api.js";
import { block, count, h, href, notice, paged, region, section, sentence, tag } from "./dom.js";
import { button, form, report, textbox } from "./forms.js";
import { check } from "./step.js";
import { patch } from "./text.js";

const STATES = {
  waiting: ["ready to push", "warn"],
  ready: ["ready to merge", "good"],
  shipped: ["pushed", "good"],
  merged: ["merged", "good"],
  failed: ["cannot be shipped", "bad"],
};
const link = (url, words) =>
  /^https?:\/\//.test(url) ? h("a", { href: url, target: "_blank", rel: "noreferrer" }, words) : url;

function shipment(it) {
  const row = (name, value) => value && [h("dt", name), h("dd", value)];
  const passed = it.checks.filter(({ ok }) => ok);
  const opens = it.pull_request
    ? link(it.url, `#${it.pull_request}`)
    : it.url
      ? link(it.url, "Open one")
      : it.repository && `a new one at ${it.repository}`;
  const files = h("code", it.files.join(", "));
  const commit = ({ id, subject }) => h("li", h("code.muted", `${id.slice(0, 8)} `), subject);
  return [
    h(
      "span.heading",
      h("code.id", it.branch),
      h("span.title.muted", it.base && `on ${it.base} (${it.base_commit.slice(0, 8)})`),
      tag(...STATES[it.state]),
    ),
    ["failed", "merged"].includes(it.state) && notice(it.reason, it.state === "failed" ? "bad" : "plain"),
    it.flags.map((flag) => notice(flag, "warn")),
    it.notes.map((note) => notice(note, "plain")),
    h(
      "dl.fields",
      row("Commits", it.commits.length > 0 && paged("ul", commit, 50).show(it.commits)),
      row(
        "Files",
        it.files.length > 0 &&
          (it.files.length > 12 ? h("details", h("summary", count(it.files.length, "file")), files) : files),
      ),
      row(
        "Checks",
        it.checks.length > 0 && [
          h("p", `${count(passed.length)} of ${count(it.checks.length)} passed`),
          it.checks.filter(({ ok }) => !ok).map(check),
        ],
      ),
      it.resolutions.map(({ subject, diff }) => row("Resolved", [h("p", subject), patch(diff)])),
      row("Push", it.remote && h("p", h("code", it.remote_branch), ` to ${it.remote} (${it.remote_url})`)),
      row("Pull request", opens && h("p", opens)),
    ),
    it.state !== "waiting" && it.remedies.length > 0 && block(it.remedies.join("\n")),
  ];
}

function shipping(run, last) {
  const act = async (choice, { onto = "", ...ticked }) => {
    const waive = [...(last?.waived ?? []), ...Object.values(ticked)];
    const { state } = await post("ship", { run, onto, waive, digest: choice === "push" ? last.digest : "" });
    if (choice === "push" && state === "waiting")
      report("The branch or its base has changed since it was shown, so nothing was pushed. Look at it again.", "warn");
    return state === "shipped" && `The branch of ${run} is pushed.`;
  };
  const waivers = (last?.checks ?? []).filter(({ ok, excuse }) => !ok && !excuse);
  return form(
    `Shipping ${run}`,
    act,
    waivers.map(({ check: value }, n) =>
      h("label.check.wide", h("input", { type: "checkbox", name: `waive${n}`, value }), "Waive ", h("code", value)),
    ),
    textbox("Onto another branch", { name: "onto", rows: null }, "input"),
    button(last ? "Prepare again" : "Prepare to ship", "prepare", last ? "" : "primary"), // first, so Enter never pushes
    last?.state === "waiting" && button(`Push to ${last.remote}`, "push", "primary"),
  );
}

function following(run, pull) {
  const act = async (choice, { text }) => {
    const { path, ignored } = await post("followup", { run, text, from_pr: choice === "pr" });
    if (ignored.length)
      report(`Left out the comments of ${ignored.join(", ")}, not known to have write access.`, "warn");
    if (!path) throw new Error("The pull request has no new comment or failed check, so nothing was planned.");
    if (new URLSearchParams(location.hash.slice(1)).get("run") === run) location.hash = href({ plan: path });
    return `The follow-up is ${path}. It awaits your review.`;
  };
  return form(
    `Follow-up of ${run}`,
    act,
    textbox("What else should be true", { required: true }),
    button("Plan a follow-up", "goal"),
    pull && button(`Plan from pull request #${pull}`, "pr", "", { formnovalidate: true }),
  );
}

export function branch(run) {
  const INTRO = "This rebases the branch and checks it. You see the commits before anything is pushed.";
  const ship = region("div.card.pad", (done, last) =>
    done
      ? [last ? shipment(last) : h("p.muted", INTRO), shipping(run, last)]
      : h("p.muted", "Only a run that is done can be shipped."),
  );
  const more = region("div.card.pad", (offered, pull) => offered && following(run, pull));
  const progress = region("div", (text) => text && h("p.state.running", { role: "status" }, sentence(text)));
  const element = h("div", h("div.columns.even", section("Ship", ship), section("Follow up", more)), progress);
  element.show = ({ branch: name, state, shipment: last, progress: doing, pull_request: pull }) => {
    element.hidden = !name || !["done", "failed", "cancelled"].includes(state);
    ship.show(state === "done", last);
    more.show(!element.hidden, pull);
    progress.show(doing);
  };
  return element;
}
