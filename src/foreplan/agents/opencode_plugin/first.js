// The same as index.js, for OpenCode 1.
const allowed = new Set(process.env.FOREPLAN_OPENCODE_TOOLS.split(" "))

export const Foreplan = async () => ({
  // Its retries cannot be stopped from here, so this reports one as the error that it would end in.
  async event({ event }) {
    const status = event.type === "session.status" ? event.properties.status : {}
    if (status.type !== "retry" || (status.next - Date.now() <= 30_000 && status.attempt < 3)) return
    const after = Math.max((status.next - Date.now()) / 1000, 0)
    console.log(JSON.stringify({ type: "foreplan.retry", message: status.message, after }))
  },
  async "tool.execute.before"({ tool }, { args }) {
    const secret = tool === "read" && /\.env(\.(?!example$).*)?$/.test(args.filePath)
    if (!allowed.has(tool) || secret) throw new Error("Denied: this step may not do that.")
  },
})
