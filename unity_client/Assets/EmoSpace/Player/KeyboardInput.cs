using EmoSpace.Core;
using UnityEngine;

namespace EmoSpace.Player
{
    /// <summary>Text entry through the headset's system keyboard, or through an IMGUI text field in the editor.</summary>
    sealed class KeyboardInput : MonoBehaviour
    {
        const string ControlName = "text";

        TouchScreenKeyboard? systemKeyboard;
        KeyboardStatus fieldStatus;
        string fieldText = "";

        /// <summary>The status of the keyboard since <see cref="Open"/>.</summary>
        public KeyboardStatus Status => systemKeyboard?.status switch
        {
            null => fieldStatus,
            TouchScreenKeyboard.Status.Visible => KeyboardStatus.Open,
            TouchScreenKeyboard.Status.Done => KeyboardStatus.Submitted,
            TouchScreenKeyboard.Status.Canceled => KeyboardStatus.Canceled,
            _ => KeyboardStatus.Interrupted,
        };

        /// <summary>Opens the keyboard on <paramref name="initialText"/>.</summary>
        public void Open(string initialText)
        {
            if (TouchScreenKeyboard.isSupported) systemKeyboard = TouchScreenKeyboard.Open(initialText, TouchScreenKeyboardType.Default, autocorrection: false);
            else (fieldText, fieldStatus, enabled) = (initialText, KeyboardStatus.Open, true);
        }

        /// <summary>Closes the keyboard if it is still open, and returns its text.</summary>
        public string Close()
        {
            var text = systemKeyboard?.text ?? fieldText;
            if (systemKeyboard != null) systemKeyboard.active = false;
            (systemKeyboard, enabled) = (null, false);
            return text;
        }

        void Awake() => enabled = false; // an enabled OnGUI has a per-frame cost even when it draws nothing

        void OnGUI()
        {
            if (fieldStatus != KeyboardStatus.Open) return;
            if (Event.current is { type: EventType.KeyDown, keyCode: KeyCode.Return or KeyCode.KeypadEnter or KeyCode.Escape } keyEvent)
            {
                fieldStatus = keyEvent.keyCode == KeyCode.Escape ? KeyboardStatus.Canceled : KeyboardStatus.Submitted;
                GUIUtility.keyboardControl = 0;
                return;
            }
            var box = new Rect(0.2f * Screen.width, 0.4f * Screen.height, 0.6f * Screen.width, 70);
            GUI.Box(box, "Enter sends it. Escape leaves it as it was.");
            GUI.SetNextControlName(ControlName);
            fieldText = GUI.TextField(new Rect(box.x + 10, box.y + 30, box.width - 20, 28), fieldText);
            GUI.FocusControl(ControlName);
        }
    }
}
