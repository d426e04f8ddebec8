// Entry point of the authoring page.

import { ControlPanel } from "./desktop/control-panel.js";
import { getElement, ignoreRetargetedClicks } from "./desktop/dom.js";
import { initFileTransfer } from "./desktop/file-transfer.js";
import { showPairingPanel } from "./desktop/pairing.js";
import { Viewport } from "./desktop/viewport.js";
import { initStatusBar } from "./desktop/status-bar.js";
import { createGlContext } from "./gl/context.js";
import { createPanoramaRenderer } from "./gl/panorama.js";
import { Session } from "./session.js";
import { initVrButton } from "./xr/session-controller.js";

const session = new Session();
const { connection } = session;
initStatusBar(session);
ignoreRetargetedClicks();

const gl = createGlContext(/** @type {HTMLCanvasElement} */ (getElement("panorama")));
const drawPanorama = await createPanoramaRenderer(gl, session);
new Viewport(gl, session, drawPanorama);
const controlPanel = new ControlPanel();
const showPanel = () => connection.client === "web" && controlPanel.show(session.panel, session);
connection.on("panel", showPanel);
connection.on("preview", ({ atmosphere }) => atmosphere && controlPanel.showAtmosphere(atmosphere.values));
// An input that changes nothing brings no panel, but it still replaces refused text in an entry.
session.actionQueue.addEventListener("applied input", () => session.panel.id && showPanel());
connection.on("state", (state) => {
  getElement("control-panel").inert = connection.client === "webxr";
  if (state === "unpaired") showPairingPanel(connection, controlPanel);
});
initFileTransfer(session);
connection.connect();
await initVrButton(getElement("enter-vr"), gl, session, drawPanorama);
