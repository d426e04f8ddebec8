// Ray-marches the cloud layer that the preceding file defines, into the five planes of `CloudLayer`.
//
// That file defines computeCloudField (an approximate signed distance, positive inside), computeCloudDensity (the
// extinction per kilometer), computeCloudAlbedo (which stands for the shadows of distant parts) and the constants below.

const float MAX_DISTANCE = 2.1 * HAZE_DISTANCE;

// Returns the light of a sun in `lightDirection` that the cloud at `position` scatters along `direction`.
float computeSunlight(vec3 position, vec3 direction, vec3 lightDirection, float reach, float diffusion) {
    float opticalDepth = .11 * computeCloudDensity(position + .06 * lightDirection), t = .17;
    for (int i = 0; i < 4; i++, t *= reach)
        opticalDepth += 9. * min(t, .55) * clamp(5. * computeCloudField(position + t * lightDirection), 0., 1.);
    // The slowly decaying terms approximate multiple scattering.
    float forwardLobe = exp(3.5 * (dot(direction, lightDirection) - 1.));
    return exp(-.8 * opticalDepth) * (.5 + .4 * forwardLobe)
        + diffusion * (.25 * exp(-.22 * opticalDepth) + .1 * exp(-.07 * opticalDepth));
}

// Returns the diffuse light at `position`: from the sky above, and from the ground and the horizon below.
float computeAmbientLight(vec3 position) {
    float above = 0., below = 0., t = .14;
    for (int i = 0; i < 3; i++, t *= 2.7) {
        above += clamp(.25 + 2.2 * computeCloudField(position + vec3(0, t, 0)), 0., 1.) * (.6 + .2 * float(i));
        below += clamp(.4 + .8 / t * computeCloudField(position + t * vec3(0, -.45, .9)), 0., 1.);
    }
    return (1. - UNDERSIDE_LIGHT) * exp(-.8 * above) + UNDERSIDE_LIGHT * exp(-.9 * below);
}

void main() {
    vec3 direction = getViewDirection(), light = vec3(0);
    vec3 lowSun = vec3(0, sin(radians(LOW_SUN_ELEVATION)), cos(radians(LOW_SUN_ELEVATION))), highSun = vec3(0, .8, .6);
    float t = intersectShell(direction, LAYER_BOTTOM), end = min(intersectShell(direction, LAYER_TOP), MAX_DISTANCE);
    float transmittance = 1., nearOpacity = 0., jitter = hashFragment(0).x;
#ifdef HAS_RAIN_SHAFTS
    float rainDepth = 0.;
    for (float range = 6. + .5 * jitter; range < 21.; range += .5) rainDepth += .5 * computeRainDensity(range * direction);
    transmittance = exp(-rainDepth);
    nearOpacity = .85 * (1. - transmittance);
    light = nearOpacity * vec3(.16, .05, .03);
#endif
    for (int i = 0; i < 120 && t < end && transmittance > .02; i++) {
        for (float clearance = 1.; clearance > 0. && t < end;) {
            clearance = -computeCloudField(t * direction) - .07;
            t += clearance > 0. ? .65 * clearance + .003 * t : 0.;
        }
        float stepSize = STEP_SCALE * (.018 + .0028 * t) * (1. + .04 * float(i));
        vec3 position = (t + jitter * stepSize) * direction;
        float absorbed = transmittance * (1. - exp(-stepSize * computeCloudDensity(position)))
            * smoothRamp(MAX_DISTANCE, .7 * MAX_DISTANCE, t) * float(t < end);
        float visible = absorbed * exp(-t / HAZE_DISTANCE);
        light += visible * computeCloudAlbedo(position)
            * vec3(
                computeAmbientLight(position), computeSunlight(position, direction, lowSun, 2.7, .55),
                computeSunlight(position, direction, highSun, 2., 1.)
            );
        nearOpacity += visible;
        transmittance -= absorbed;
        t += stepSize;
    }
    // The march stops at a transmittance of .02, which must be opaque, or the sun would show through.
    float opacity = min((1. - transmittance) / .98, 1.);
    vec4 lightAndNearOpacity = vec4(light, nearOpacity) * opacity / max(1. - transmittance, 1e-6);
#ifdef HAS_VEIL
    float veil = (1. - opacity) * computeVeilOpacity(direction);
    opacity += veil;
    lightAndNearOpacity += veil * vec4(.9, .62, .6, 1.) * smoothRamp(-.1, .25, direction.y);
#endif
    fragColor = vec4(opacity, lightAndNearOpacity.a, sqrt(lightAndNearOpacity.rg));
    fragExtra = vec4(sqrt(lightAndNearOpacity.b));
}
