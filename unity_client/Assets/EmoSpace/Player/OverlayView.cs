using System.Collections.Generic;
using EmoSpace.Core;
using UnityEngine;

namespace EmoSpace.Player
{
    /// <summary>Draws an <see cref="Overlay"/> with a pool of renderers that is reused across frames.</summary>
    sealed class OverlayView
    {
        const int FontSize = 48; // pixels; approximately a line's height on the headset's display
        const float UnscaledLineHeight = FontSize * 0.115f; // a TextMesh has 10 pixels per unit, and this font's line height is 1.15 em
        const int CaptionSortingOrder = 1000;

        readonly Transform stage;
        readonly Material material = SceneFactory.CreateMaterial("Overlay");
        readonly MaterialPropertyBlock properties = new MaterialPropertyBlock();
        readonly Font font = Resources.GetBuiltinResource<Font>("LegacyRuntime.ttf");
        readonly List<MeshRenderer> quadRenderers = new List<MeshRenderer>();
        readonly List<TextMesh> textMeshes = new List<TextMesh>();
        readonly Mesh unitSquare = new Mesh
        {
            vertices = new[] { new Vector3(-0.5f, -0.5f), new Vector3(-0.5f, 0.5f), new Vector3(0.5f, 0.5f), new Vector3(0.5f, -0.5f) },
            triangles = new[] { 0, 1, 2, 0, 2, 3 },
        };

        /// <summary>Creates a view whose objects are children of <paramref name="stage"/>.</summary>
        public OverlayView(Transform stage) => this.stage = stage;

        /// <summary>Updates the pooled renderers to match <paramref name="overlay"/>, and disables the unused ones.</summary>
        public void Draw(Overlay overlay)
        {
            while (quadRenderers.Count < overlay.Quads.Count) quadRenderers.Add(CreateQuadRenderer());
            while (textMeshes.Count < overlay.Captions.Count) textMeshes.Add(CreateTextMesh());
            for (var i = 0; i < quadRenderers.Count; i++)
            {
                quadRenderers[i].enabled = i < overlay.Quads.Count;
                if (quadRenderers[i].enabled) DrawQuad(overlay.Quads[i], quadRenderers[i]);
            }
            for (var i = 0; i < textMeshes.Count; i++)
            {
                textMeshes[i].gameObject.SetActive(i < overlay.Captions.Count);
                if (i < overlay.Captions.Count) DrawCaption(overlay.Captions[i], textMeshes[i]);
            }
        }

        void DrawQuad(Quad quad, MeshRenderer renderer)
        {
            renderer.transform.SetLocalPose(quad.Pose);
            renderer.transform.localScale = new Vector3(quad.Size.X, quad.Size.Y, 1);
            properties.SetTexture("_Image", quad.Image is TextureImage image ? image.Texture : Texture2D.whiteTexture);
            properties.SetVector("_Tint", new Vector4(quad.Color.X, quad.Color.Y, quad.Color.Z, quad.Color.W));
            properties.SetVector("_Shape", new Vector3(quad.Size.X, quad.Size.Y, quad.CornerRadius));
            renderer.SetPropertyBlock(properties);
        }

        static void DrawCaption(Caption caption, TextMesh textMesh)
        {
            textMesh.transform.SetLocalPose(caption.Pose);
            textMesh.transform.localScale = caption.LineHeight / UnscaledLineHeight * Vector3.one;
            textMesh.text = caption.Text;
        }

        MeshRenderer CreateQuadRenderer()
        {
            var renderer = SceneFactory.CreateRenderer(stage, "Quad", material, unitSquare);
            renderer.sortingOrder = quadRenderers.Count;
            return renderer;
        }

        TextMesh CreateTextMesh()
        {
            var renderer = SceneFactory.CreateRenderer(stage, "Caption", font.material);
            renderer.sortingOrder = CaptionSortingOrder;
            var textMesh = renderer.gameObject.AddComponent<TextMesh>();
            (textMesh.font, textMesh.fontSize, textMesh.richText) = (font, FontSize, false);
            (textMesh.anchor, textMesh.alignment) = (TextAnchor.MiddleCenter, TextAlignment.Center);
            return textMesh;
        }
    }
}
