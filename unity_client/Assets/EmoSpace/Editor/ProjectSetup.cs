using System.IO;
using System.Linq;
using Unity.XR.Oculus;
using UnityEditor;
using UnityEditor.Build;
using UnityEditor.SceneManagement;
using UnityEditor.XR.Management;
using UnityEngine;
using UnityEngine.Rendering;
using UnityEngine.XR.Management;

namespace EmoSpace.Editor
{
    /// <summary>The project settings that a Quest build needs. They are applied when the project is first opened.</summary>
    public static class ProjectSetup
    {
        internal const string ScenePath = GeneratedDirectory + "/Main.unity";
        const string GeneratedDirectory = "Assets/Generated";
        const string AppId = "org.emospace.headset";

        /// <summary>Applies all settings, idempotently; `emospace headset build` calls this method by name.</summary>
        [MenuItem("EmoSpace/Configure Project")]
        public static void Configure()
        {
            if (!AssetDatabase.IsValidFolder(GeneratedDirectory)) AssetDatabase.CreateFolder("Assets", Path.GetFileName(GeneratedDirectory));
            CreateScene();
            ConfigurePlayer();
            ConfigureXr();
            AssetDatabase.SaveAssets();
        }

        [InitializeOnLoadMethod]
        static void ConfigureOnFirstOpen()
        {
            if (!Application.isBatchMode && !File.Exists(ScenePath)) EditorApplication.delayCall += Configure;
        }

        // The scene is empty, because the app creates its objects at startup.
        static void CreateScene()
        {
            if (!File.Exists(ScenePath)) EditorSceneManager.SaveScene(EditorSceneManager.NewScene(NewSceneSetup.EmptyScene), ScenePath);
            EditorBuildSettings.scenes = new[] { new EditorBuildSettingsScene(ScenePath, true) };
        }

        static void ConfigurePlayer()
        {
            var android = NamedBuildTarget.Android;
            PlayerSettings.companyName = PlayerSettings.productName = "EmoSpace";
            PlayerSettings.colorSpace = ColorSpace.Linear;
            PlayerSettings.runInBackground = true;
            PlayerSettings.defaultInterfaceOrientation = UIOrientation.LandscapeLeft;
            PlayerSettings.SetApplicationIdentifier(android, AppId);
            PlayerSettings.SetScriptingBackend(android, ScriptingImplementation.IL2CPP);
            PlayerSettings.SetApiCompatibilityLevel(android, ApiCompatibilityLevel.NET_Standard);
            PlayerSettings.SetManagedStrippingLevel(android, ManagedStrippingLevel.Minimal);
            PlayerSettings.stripEngineCode = false;
            PlayerSettings.SetUseDefaultGraphicsAPIs(BuildTarget.Android, false);
            PlayerSettings.SetGraphicsAPIs(BuildTarget.Android, new[] { GraphicsDeviceType.OpenGLES3 });
            PlayerSettings.Android.targetArchitectures = AndroidArchitecture.ARM64;
            PlayerSettings.Android.minSdkVersion = AndroidSdkVersions.AndroidApiLevel29;
            PlayerSettings.Android.forceInternetPermission = true;
        }

        static void ConfigureXr()
        {
            var oculusSettings = LoadOrCreateAsset<OculusSettings>();
            oculusSettings.m_StereoRenderingModeAndroid = OculusSettings.StereoRenderingModeAndroid.Multiview;
            oculusSettings.SymmetricProjection = false; // requires Vulkan
            oculusSettings.TargetQuest2 = oculusSettings.TargetQuestPro = oculusSettings.TargetQuest3 = true;
            EditorBuildSettings.AddConfigObject("Unity.XR.Oculus.Settings", oculusSettings, true);

            var settingsPerTarget = LoadOrCreateAsset<XRGeneralSettingsPerBuildTarget>();
            EditorBuildSettings.AddConfigObject(XRGeneralSettings.k_SettingsKey, settingsPerTarget, true);
            if (!settingsPerTarget.HasManagerSettingsForBuildTarget(BuildTargetGroup.Android))
                settingsPerTarget.CreateDefaultManagerSettingsForBuildTarget(BuildTargetGroup.Android);
            var generalSettings = settingsPerTarget.SettingsForBuildTarget(BuildTargetGroup.Android);
            var loader = LoadOrCreateAsset<OculusLoader>();
            generalSettings.InitManagerOnStart = true;
            if (!generalSettings.Manager.activeLoaders.Contains(loader) && !generalSettings.Manager.TryAddLoader(loader))
                throw new BuildFailedException("Cannot enable the Oculus XR loader for Android: TryAddLoader failed.");
            foreach (var changedAsset in new Object[] { oculusSettings, settingsPerTarget, generalSettings, generalSettings.Manager }) EditorUtility.SetDirty(changedAsset);
        }

        // The XR packages create some of these assets themselves, but not in batch mode.
        static T LoadOrCreateAsset<T>() where T : ScriptableObject
        {
            if (AssetDatabase.FindAssets($"t:{typeof(T).Name}").FirstOrDefault() is { } guid)
                return AssetDatabase.LoadAssetAtPath<T>(AssetDatabase.GUIDToAssetPath(guid));
            var asset = ScriptableObject.CreateInstance<T>();
            AssetDatabase.CreateAsset(asset, $"{GeneratedDirectory}/{typeof(T).Name}.asset");
            return asset;
        }
    }
}
