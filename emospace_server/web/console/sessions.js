// Status cards for the active sessions, and the station list.

import { getElement, createKeyedList, createElement, setText } from "../desktop/dom.js";
import { sendCommand } from "./commands.js";

/** @import { Overview, Person, Station } from "../protocol" */

const LOW_BATTERY_FRACTION = 0.2;
/** @type {Record<string, string>} */
const CLIENT_LABELS = { unity: "Headset app", webxr: "Browser in VR", web: "Browser", python: "Script" };

/** Whether the participant's session is running or paused. */
export const isActive = (/** @type {Person} */ { status }) => status === "running" || status === "paused";
/** Whether the participant's session is paused with an alert for the operator. */
export const isUrgent = (/** @type {Person} */ { status, alert }) => status === "paused" && alert !== "";
/** Formats a station's number and client type for display. */
export const formatStationName = (/** @type {Station} */ { number, client }) =>
  `Station ${number}: ${CLIENT_LABELS[client]}`;

/**
 * Creates the list of session cards.
 * @param {(participantId: string) => void} onSelect
 * @returns {(overview: Overview) => void} updates the view
 */
export function createSessionsView(onSelect) {
  let selectedId = "";
  const updateList = createKeyedList(
    getElement("sessions"),
    (/** @type {Person} */ { id }) => id,
    ({ id }) => {
      const [positionLabel, alertLabel, progressBar] = [
        createElement("span"),
        createElement("strong", { role: "status" }),
        createElement("progress"),
      ];
      const summaryButton = createElement(
        "button",
        { className: "session-summary" },
        createElement("b", {}, id),
        alertLabel,
        positionLabel,
        progressBar,
      );
      summaryButton.onclick = () => onSelect(id);
      const pauseButton = createElement("button", { className: "pause-toggle" });
      const element = createElement("div", { className: "card" }, summaryButton, pauseButton);
      const update = (/** @type {Person} */ participant) => {
        const isPaused = participant.status === "paused";
        setText(positionLabel, participant.place);
        setText(
          alertLabel,
          participant.alert ||
            (isPaused ? "Paused" : participant.medium === "vr" ? "In VR" : "At the desktop"),
        );
        Object.assign(progressBar, { max: participant.total, value: participant.done });
        element.dataset.level = isUrgent(participant)
          ? "urgent"
          : participant.alert || isPaused
            ? "notice"
            : "";
        element.ariaCurrent = String(id === selectedId);
        setText(pauseButton, isPaused ? "Resume" : "Pause");
        pauseButton.ariaLabel = `${pauseButton.textContent} ${id}`;
        // Ignore the second click of a double click, which would undo the first.
        pauseButton.onclick = ({ detail: clickCount }) =>
          clickCount < 2 && sendCommand({ action: isPaused ? "resume" : "pause", participant: id });
      };
      return { element, update };
    },
  );
  return (overview) => {
    selectedId = overview.focus ?? "";
    updateList(overview.people.filter(isActive));
  };
}

const updateStationList = createKeyedList(
  getElement("stations"),
  (/** @type {Station & { user?: Person }} */ { number }) => String(number),
  () => {
    const [nameLabel, stateLabel] = [createElement("b"), createElement("span")];
    const element = createElement("div", {}, nameLabel, stateLabel);
    return {
      element,
      update(station) {
        const { online, battery, unsent, away, user } = station;
        const details = [
          online ? (user?.id ?? "free") : `offline${user ? `, ${user.id}` : ""}`,
          online && away && "away",
          battery !== null && `battery ${Math.round(100 * battery)}%`,
          `${unsent} unsent${online ? "" : " when last heard"}`,
        ];
        setText(nameLabel, formatStationName(station));
        setText(stateLabel, details.filter(Boolean).join(" · "));
        element.dataset.level = !online
          ? "urgent"
          : unsent || (battery ?? 1) <= LOW_BATTERY_FRACTION
            ? "notice"
            : "";
      },
    };
  },
);

/**
 * Lists the stations that are online, are assigned to a participant or have unsent answers.
 * @param {Overview} overview
 */
export function updateStations({ stations, people: participants }) {
  const stationsWithUsers = stations.map((station) => ({
    ...station,
    user: findStationUser(station, participants),
  }));
  updateStationList(stationsWithUsers.filter(({ online, user, unsent }) => online || user || unsent));
}

/**
 * Finds the active participant that a station is assigned to, if any.
 * @param {Station} station
 * @param {Person[]} participants
 */
export const findStationUser = ({ number }, participants) =>
  participants.find(
    (participant) => isActive(participant) && Object.values(participant.stations).includes(number),
  );
