using System;
using EmoSpace.Core;

namespace EmoSpace.Player
{
    /// <summary>A source of head and controller input. Controller index 0 is left and 1 is right.</summary>
    interface IInputRig : IDisposable
    {
        /// <summary>Whether the user is wearing the headset.</summary>
        bool IsWorn { get; }

        /// <summary>False while a system overlay receives the controllers' input.</summary>
        bool HasInputFocus { get; }

        /// <summary>Updates per-frame state. Call it once per frame, before reading input.</summary>
        void Update();

        /// <summary>Moves the camera to the latest head pose.</summary>
        void UpdateCameraPose();

        /// <summary>Returns a controller's current state.</summary>
        ControllerState ReadController(int controllerIndex);

        /// <summary>Vibrates a controller with an amplitude from 0 to 1.</summary>
        void SendHapticPulse(int controllerIndex, float amplitude, float durationSeconds);
    }
}
