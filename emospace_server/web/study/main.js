// Entry point of the participant's page. It has no authoring controls and never names a method.

import { getElement, ignoreRetargetedClicks, setText } from "../desktop/dom.js";
import { showPairingPanel } from "../desktop/pairing.js";
import { Viewport } from "../desktop/viewport.js";
import { createGlContext } from "../gl/context.js";
import { createPanoramaRenderer } from "../gl/panorama.js";
import { getConnectionNotice } from "../connection-notice.js";
import { Session } from "../session.js";
import { initVrButton } from "../xr/session-controller.js";
import { Lineup } from "./lineup.js";
import { startDeviceReporting, startGazeReporting } from "./reporting.js";
import { PanelForm } from "./panel-form.js";

const session = new Session();
const { connection } = session;

function updateErrorBanner() {
  const text = [...getConnectionNotice(session), session.errorMessage].filter(Boolean).join("\n");
  setText(getElement("error-text"), text);
  getElement("error-banner").hidden = !text;
  getElement("reconnect").hidden = connection.state !== "stopped";
}
session.addEventListener("errorchange", updateErrorBanner);
session.addEventListener("stopchange", updateErrorBanner);
// The answer is stored after this event.
session.addEventListener("beforeanswer", () => queueMicrotask(updateErrorBanner));
connection.on("state", updateErrorBanner);
getElement("reconnect").onclick = () => connection.connect();

const gl = createGlContext(/** @type {HTMLCanvasElement} */ (getElement("panorama")));
const drawPanorama = await createPanoramaRenderer(gl, session);
const { camera } = new Viewport(gl, session, drawPanorama);
const [panelForm, lineup] = [new PanelForm(), new Lineup(session)];
startGazeReporting(session, camera);
startDeviceReporting(session);
ignoreRetargetedClicks();
session.addEventListener("stopchange", () => panelForm.updateAvailability(session));
connection.on("state", () => panelForm.updateAvailability(session));

session.sequencePlayer.addEventListener("phasechange", () => {
  const { phaseKind = "" } = session.sequencePlayer;
  document.body.dataset.phase = phaseKind;
  if (phaseKind === "stimulus") camera.isZoomedToFit = false;
});

let [trialJobId, panelId] = ["", ""];
connection.on("final", ({ job }) => {
  // Each trial starts from the default view; A and B of one trial share a view.
  if (job !== trialJobId) camera.isZoomedToFit = false;
  trialJobId = job;
});
connection.on("panel", (panel) => {
  if (connection.client === "web") panelForm.show(panel, session);
  lineup.updateRanking(panel);
  if (panel.id !== panelId) session.setError("");
  panelId = panel.id;
  document.body.classList.toggle("idle", panelId.startsWith("station-"));
});
connection.on("welcome", ({ language }) => (document.documentElement.lang = language ?? "en"));
connection.on("state", (state) => state === "unpaired" && showPairingPanel(connection, panelForm));
session.addEventListener("input enter_vr", () => {
  if (getElement("enter-vr").hidden)
    session.setError("This browser has no headset. Please tell the researcher.");
  else getElement("enter-vr").click();
});
connection.connect();
await initVrButton(getElement("enter-vr"), gl, session, drawPanorama);
