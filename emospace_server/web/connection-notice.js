// The text that VR and the participant's page show while the server cannot be reached.

/** @import { Session } from "./session.js" */

/**
 * Returns the connection's warning, preceded by what has become of a Stop or an answer that waits for it.
 * Returns no lines while the connection works.
 * @param {Session} session
 */
export function getConnectionNotice({ connectionWarning, isStopPending, answerQueue, panel }) {
  if (!connectionWarning) return [];
  if (isStopPending)
    return ["Stopped. The researcher is told when the connection returns.", connectionWarning];
  if (answerQueue.pending.some(({ question }) => question === panel.question))
    return ["Your answer is saved on this device.", connectionWarning];
  return [connectionWarning];
}
