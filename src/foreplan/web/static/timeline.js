// Attempts as bars, a row for each lane.
import { h, spell } from "./dom.js";

const FINEST = 1 / 400; // of the width; a lane's thinner bars are drawn as one
const MOST_LANES = 32;
const TONES = {
  ok: "done",
  absent: "done",
  stopped: "pending",
  moved: "pending",
  unsent: "pending",
  limit: "waiting",
  budget: "waiting",
  asked: "waiting",
  scope: "waiting",
};

function ticks(total) {
  const steps = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600];
  const step = steps.find((seconds) => total / seconds <= 6) ?? 3600 * Math.ceil(total / 6 / 3600);
  return Array.from({ length: Math.ceil((total * 0.93) / step) }, (_, n) => n * step);
}

/** A span is [step, phase, lane, start, end, result]. One that is still open has neither of the last two. */
export function timeline(spans, clock, live, chosen) {
  if (!spans.length) return h("p.empty", "Nothing has started yet.");
  const total = Math.max(clock, 0.001);
  const percent = (seconds) => `${(100 * seconds) / total}%`;
  const lanes = [];
  for (const [step, phase, lane, start, end = clock, result] of spans) {
    const tone = result ? (TONES[result] ?? "failed") : live ? "running" : "pending";
    const bars = (lanes[lane] ??= []);
    const last = bars.at(-1);
    const thin = (from, to) => to - from < total * FINEST;
    if (last?.tone === tone && thin(start, end) && thin(last.end, start) && last.thin) {
      Object.assign(last, { end, more: last.more + 1 });
    } else bars.push({ step, phase, start, end, tone, result, more: 0, thin: thin(start, end) });
  }
  const bar = ({ step, phase, start, end, tone, result, more }) =>
    h(
      `span.bar.${tone}.${phase}`,
      {
        style: { left: percent(start), width: percent(end - start) },
        title: `${step}${more ? ` and ${more} more` : ""} · ${phase} · ${result ?? "not ended"} · ${spell(end - start)}`,
        onpointerdown: () => chosen(step),
      },
      !more && end - start > total / 20 && h("span", phase === "act" ? step : `${step} · ${phase}`),
    );
  return h(
    "div.timeline.card",
    lanes.slice(0, MOST_LANES).map((bars, n) => h("div.lane", h("span.muted", n + 1), h("div", bars.map(bar)))),
    h(
      "div.lane.axis",
      h("span"),
      h(
        "div",
        ticks(total).map((at) => h("span", { style: { left: percent(at) } }, at ? spell(at) : "0")),
      ),
    ),
    lanes.length > MOST_LANES && h("p.muted", `${lanes.length - MOST_LANES} more lanes are not shown.`),
  );
}
