using EmoSpace.Core;
using UnityEngine;

namespace EmoSpace.Player
{
    /// <summary>Emulates a headset in the editor. The mouse is the right controller, and a right-button drag rotates the head.</summary>
    sealed class MouseRig : IInputRig
    {
        const float VerticalFovDegrees = 90; // covers the band and the panel below it

        readonly Camera headCamera;
        Vector2 lookAngles = new Vector2(0, -18); // (yaw, pitch) in degrees, positive to the right and upward
        Vector2 lastMousePosition;

        /// <summary>Creates a rig that drives <paramref name="headCamera"/>, and sets its field of view.</summary>
        public MouseRig(Camera headCamera) => (this.headCamera, headCamera.fieldOfView) = (headCamera, VerticalFovDegrees);

        /// <inheritdoc/>
        public bool IsWorn => true;

        /// <inheritdoc/>
        public bool HasInputFocus => true;

        /// <inheritdoc/>
        public void Update()
        {
            Vector2 mousePosition = Input.mousePosition;
            if (Input.GetMouseButton(1)) lookAngles -= (mousePosition - lastMousePosition) * VerticalFovDegrees / Screen.height;
            (lastMousePosition, lookAngles.y) = (mousePosition, Mathf.Clamp(lookAngles.y, -90, 90));
        }

        /// <inheritdoc/>
        public void UpdateCameraPose() => headCamera.transform.rotation = Quaternion.Euler(-lookAngles.y, lookAngles.x, 0);

        /// <inheritdoc/>
        public ControllerState ReadController(int controllerIndex) => controllerIndex == 0 ? default : new ControllerState
        {
            AimPose = UnityConversions.ToCore(headCamera.transform.position, Quaternion.LookRotation(headCamera.ScreenPointToRay(lastMousePosition).direction)),
            Trigger = Input.GetMouseButton(0) ? 1 : 0,
            Thumbstick = new System.Numerics.Vector2(ReadAxis(KeyCode.LeftArrow, KeyCode.RightArrow), ReadAxis(KeyCode.DownArrow, KeyCode.UpArrow)),
            TalkButton = IsKeyHeld(KeyCode.Space),
            RecenterButton = IsKeyHeld(KeyCode.R),
            HideButton = IsKeyHeld(KeyCode.H),
        };

        /// <inheritdoc/>
        public void SendHapticPulse(int controllerIndex, float amplitude, float durationSeconds) { }

        /// <summary>Does nothing, because this rig holds no resources.</summary>
        public void Dispose() { }

        static bool IsKeyHeld(KeyCode key) => GUIUtility.keyboardControl == 0 && Input.GetKey(key);

        static float ReadAxis(KeyCode negativeKey, KeyCode positiveKey) => (IsKeyHeld(positiveKey) ? 1 : 0) - (IsKeyHeld(negativeKey) ? 1 : 0);
    }
}
