// Detail view of the selected participant: the start form and the actions on their session.

import { getElement, createKeyedList, createElement, setText } from "../desktop/dom.js";
import { sendCommand } from "./commands.js";
import { updateStatusChip } from "./roster.js";
import { isActive, formatStationName, findStationUser } from "./sessions.js";

/** @import { Medium, Overview, Person, Station } from "../protocol" */

const MEDIUM_LABELS = { vr: "Headset", desktop: "Desktop" };
const getInput = (/** @type {string} */ id) => /** @type {HTMLInputElement} */ (getElement(id));
/** Formats an ISO timestamp as a local time of day. */
export const formatTime = (/** @type {string} */ timestamp) =>
  new Date(timestamp).toLocaleTimeString([], { timeStyle: "short" });

/** @type {Overview} */
let latestOverview;
/** @type {Person | undefined} */
let selectedParticipant;

/**
 * Creates a station <select> for each medium that a participant's track requires.
 * @param {HTMLElement} parent
 */
function createStationSelects(parent) {
  const updateList = createKeyedList(
    parent,
    (/** @type {{ participant: Person, medium: Medium }} */ { participant, medium }) =>
      `${participant.id} ${medium}`,
    ({ medium }) => {
      const select = createElement("select", {
        name: medium,
        required: true,
        ariaLabel: MEDIUM_LABELS[medium],
      });
      let selectedValue = "";
      select.onchange = () => (selectedValue = select.value);
      const updateOptions = createKeyedList(
        select,
        (/** @type {Station} */ { number }) => String(number),
        ({ number }) => {
          const element = createElement("option", { value: String(number) });
          return { element, update: (station) => setText(element, formatStationName(station)) };
        },
      );
      return {
        element: createElement("label", {}, MEDIUM_LABELS[medium], select),
        update({ participant }) {
          const availableStations = latestOverview.stations.filter(
            (station) =>
              (findStationUser(station, latestOverview.people)?.id ?? (station.online && participant.id)) ===
                participant.id &&
              (medium === "vr" || station.client !== "unity"),
          );
          updateOptions(availableStations);
          const defaultStation =
            availableStations.find((station) => station.medium === medium) ?? availableStations.at(-1);
          select.value = selectedValue || String(participant.stations[medium] ?? defaultStation?.number);
        },
      };
    },
  );
  return {
    /** @param {Person} participant */
    update(participant) {
      const media = latestOverview.tracks.find(({ id }) => id === participant.track)?.media ?? [];
      updateList(media.map((medium) => ({ participant, medium })));
    },
    getStations: () =>
      Object.fromEntries(
        [...parent.querySelectorAll("select")].map(({ name, value }) => [name, Number(value)]),
      ),
  };
}

/**
 * Binds the button `id` to the dialog `${id}-dialog`. The submitted command applies to the participant who
 * was selected when the dialog opened, even if the selection has changed since.
 * @param {string} id
 * @param {(participant: Person) => void} onOpen fills in the form
 * @param {(submitValue: string) => import("./commands.js").Command} createCommand receives the submit
 *   button
 */
function bindDialog(id, onOpen, createCommand) {
  const element = /** @type {HTMLDialogElement} */ (getElement(`${id}-dialog`));
  const form = /** @type {HTMLFormElement} */ (element.firstElementChild);
  element.querySelector(".cancel")?.addEventListener("click", () => element.close());
  getElement(id).onclick = () => {
    if (!selectedParticipant) return;
    const participantId = selectedParticipant.id;
    form.reset();
    form.querySelector(".participant-id")?.replaceChildren(participantId);
    onOpen(selectedParticipant);
    form.onsubmit = ({ submitter }) =>
      void sendCommand({
        participant: participantId,
        ...createCommand(submitter?.getAttribute("value") ?? ""),
      });
    element.showModal();
  };
}

const [startStationSelects, reassignStationSelects] = [
  createStationSelects(getElement("start-stations")),
  createStationSelects(getElement("reassign-stations")),
];

getElement("start").onsubmit = (event) => {
  event.preventDefault();
  sendCommand({
    action: "start",
    participant: selectedParticipant?.id,
    stations: startStationSelects.getStations(),
    pilot: getInput("pilot").checked,
  });
};
getElement("remove").onclick = () => {
  if (!latestOverview.notes.length || confirm(`Remove ${selectedParticipant?.id}, and the notes on them?`))
    sendCommand({ action: "remove", participant: selectedParticipant?.id });
};
bindDialog(
  "redo",
  ({ redo }) =>
    getElement("trial").replaceChildren(
      ...redo.map(({ trial, label }) => createElement("option", { value: String(trial) }, label)),
    ),
  () => ({ action: "redo", trial: Number(getInput("trial").value), text: getInput("reason").value }),
);
bindDialog(
  "reassign",
  (participant) => {
    getElement("reassign-stations").replaceChildren();
    reassignStationSelects.update(participant);
    getElement("release-stations").hidden = participant.status !== "paused";
  },
  (submitValue) => ({
    action: "seat",
    stations: submitValue === "free" ? {} : reassignStationSelects.getStations(),
  }),
);
bindDialog(
  "withdraw",
  ({ status }) => (getInput("keep").disabled = status === "withdrawn"),
  () => ({ action: getInput("erase").checked ? "erase" : "withdraw" }),
);

/** @param {Person} participant */
function formatSummary({ id, status, erased, finished }) {
  if (latestOverview.remaining_files.some(({ participants }) => participants.includes(id)))
    return "Their data is erased from the log. The files listed above may still hold it.";
  if (erased) return "Their data is erased. Only the code and the slot remain.";
  if (status === "withdrawn") return "They have withdrawn. Their data is kept, and marked.";
  if (status === "done") return `Finished at ${formatTime(finished ?? "")}. Every answer is on the disk.`;
  return "No device is connected for this part. Reconnect it, or choose other stations.";
}

/**
 * Shows the selected participant, with the actions that apply to their status.
 * @param {Overview} overview
 * @param {Person | undefined} participant
 */
export function updateParticipant(overview, participant) {
  if (participant?.id !== selectedParticipant?.id) getInput("pilot").checked = false;
  [latestOverview, selectedParticipant] = [overview, participant];
  [getElement("participant").hidden, getElement("no-selection").hidden] = [
    !participant,
    Boolean(participant),
  ];
  if (!participant) return;
  const { pilot, slot, replaces, started, status, erased } = participant;
  const details = [
    pilot && "Pilot",
    slot !== null && `Slot ${slot}`,
    replaces && `replaces ${replaces}`,
    started && `started at ${formatTime(started)}`,
  ];
  setText(getElement("name"), participant.id);
  setText(getElement("participant-details"), details.filter(Boolean).join(" · "));
  setText(getElement("summary"), formatSummary(participant));
  updateStatusChip(getElement("participant-status"), participant);
  const isWaiting = status === "waiting";
  const visibilityById = {
    start: isWaiting,
    remove: isWaiting,
    redo: participant.redo.length > 0,
    reassign: isActive(participant),
    withdraw: !isWaiting,
    summary: !isWaiting && !overview.mirror,
    annotations: !erased,
  };
  for (const [id, visible] of Object.entries(visibilityById)) getElement(id).hidden = !visible;
  if (isWaiting) startStationSelects.update(participant);
}
