// The pairing panel. It is defined in the client, because the server sends no panels to an unpaired device.

/** @import { Connection } from "../connection.js" */
/** @import { Widget } from "../protocol" */
/** @import { ControlPanel } from "./control-panel.js" */

const HELP_TEXT =
  "Type the code that EmoSpace printed in its terminal, and press Enter. This device needs it only once.";

/** @type {Widget[]} */
const PAIRING_WIDGETS = [
  {
    type: "entry",
    id: "code",
    label: "Pairing code",
    value: "",
    placeholder: "",
    max_length: 64,
    speech: false,
  },
  { type: "text", id: "help", text: HELP_TEXT, style: "note" },
];

/**
 * Shows the pairing code form, and reconnects with the code that the user enters.
 * @param {Connection} connection
 * @param {Pick<ControlPanel, "show">} panelView
 */
export function showPairingPanel(connection, panelView) {
  panelView.show(
    { id: "pairing", title: "Pair this device", widgets: PAIRING_WIDGETS },
    {
      sendInput: (_, code) => void (code && connection.connect(String(code))),
      submitAnswer() {},
      async recordSpeech() {},
    },
  );
}
