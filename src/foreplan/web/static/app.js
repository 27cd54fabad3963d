// Picks the page from the address's fragment.
import { fill, h, notice } from "./dom.js";
import { leave } from "./forms.js";
import { inboxPage } from "./inbox.js";
import { reviewPage } from "./review.js";
import { runPage } from "./run.js";
import { undoPage } from "./undo.js";

const main = document.querySelector("main");
let leaving = new AbortController();

async function route() {
  leaving.abort();
  leave();
  const { signal } = (leaving = new AbortController());
  const place = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const name = place.plan ?? place.review ?? place.undo ?? place.run;
  const page = place.run ? runPage : place.undo ? undoPage : name ? reviewPage : inboxPage;
  const root = h("div.page", h("p.muted.loading", "Loading…"));
  document.title = `${name ?? "Inbox"} · Foreplan`;
  fill(document.getElementById("trail"), name ? [h("a", { href: "#" }, "Inbox"), h("span", name)] : h("span", "Inbox"));
  fill(main, root).focus();
  scrollTo(0, 0);
  try {
    await page(root, place, signal, { reload, restart: route });
  } catch (error) {
    fill(root, notice(error.message, "bad", h("button", { onclick: route }, "Try again")));
  }
}

/** Loads the page again, and goes back to where the person was. */
async function reload() {
  const top = scrollY;
  await route();
  scrollTo(0, top);
  main.querySelector(".decision")?.focus({ preventScroll: true });
}

addEventListener("hashchange", route);
route();
