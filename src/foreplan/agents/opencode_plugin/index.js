// OpenCode waits out any Retry-After in silence, which would use up the step's deadline.
// This makes it report a long wait, or a third retry, as an error,
// so that Foreplan can hold the step and say why.
export default {
  id: "foreplan",
  async setup(context) {
    await context.session.hook("retry", (event) => {
      if (event.decision.delay > 30_000 || event.attempt > 3) event.decision = { retry: false }
    })
  },
}
