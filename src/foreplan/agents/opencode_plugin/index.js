// Foreplan's plugin for OpenCode 2.
const allowed = new Set(process.env.FOREPLAN_OPENCODE_TOOLS.split(" "))

export default {
  id: "foreplan",
  async setup(context) {
    // OpenCode waits out any Retry-After in silence, which would use up the step's deadline.
    // This makes it report a long wait, or a third retry, as an error,
    // so that Foreplan can hold the step and say why.
    await context.session.hook("retry", (event) => {
      if (event.decision.delay > 30_000 || event.attempt > 3) event.decision = { retry: false }
    })
    // It would ask the model without waiting for MCP servers, and so without the project's read tools.
    await context.session.hook("prompt", async () => {
      if (![...allowed].some((name) => name.startsWith("foreplan_"))) return
      for (let tries = 0; tries < 600; tries++) {
        if ((await context.tool.list()).some((tool) => tool.options?.namespace === "foreplan")) return
        await new Promise((resolve) => setTimeout(resolve, 50))
      }
    })
    // A plugin's tool need not ask for permission.
    await context.tool.hook("execute.before", (event) => {
      if (!allowed.has(event.tool)) event.tool = "denied"
    })
    // What the user's rules deny never comes here.
    await context.permission.hook("evaluate", (event) => {
      const secret = event.action === "read" && event.resources.some((it) => /\.env(\.(?!example$).*)?$/.test(it))
      event.effect = allowed.has(event.action) && !secret ? "allow" : "deny"
      if (event.effect === "deny") event.message = "Denied: this step may not do that."
    })
  },
}
