// Serial task execution that drops superseded tasks.

/**
 * Creates a function that runs async tasks one at a time. Of the tasks submitted while one is running, only
 * the latest is run.
 * @returns {(task: () => Promise<unknown>) => Promise<void>}
 */
export function createLatestTaskRunner() {
  /** @type {(() => Promise<unknown>) | undefined} */
  let pendingTask;
  let isRunning = false;
  return async (task) => {
    pendingTask = task;
    if (isRunning) return;
    isRunning = true;
    while (pendingTask) {
      const currentTask = pendingTask;
      pendingTask = undefined;
      await currentTask().catch(reportError);
    }
    isRunning = false;
  };
}
