// Bakes the aurora's green (x) and violet (y) light, and the Milky Way's warm (z) and blue (w) light.

// Returns the brightness of folded curtains at `position`, on the plane of their lower edge.
float computeCurtains(vec2 position) {
    float brightness = 0.;
    for (int i = 0; i < 5; i++) {
        float index = float(i);
        vec2 local = rotate2d(position, 1.31 * index + .35);
        local += 1.05 * vec2(sampleNoise(local / 2.1 + 7. * index), sampleNoise(local / 1.9 - 5. * index))
            + .2 * sampleFbm2(local / .9 + index, 1);
        float across = local.y - 2.1 - .3 * index - .02 * local.x * local.x;
        float rays = .55 + .3 * sampleNoise(vec2(local.x * 5., index)) + .22 * sampleNoise(vec2(local.x * 19., index));
        brightness += (evalGaussian(across / .075) * rays * rays * 3.2 + .04 * evalGaussian(across / .65))
            * evalGaussian(local.x / 4.2) * smoothRamp(-.9, .5, sampleNoise(vec2(local.x / 2.2, 3. * index + .5)));
    }
    return brightness;
}

vec2 computeAurora(vec3 direction) {
    vec2 light = vec2(0);
    for (int i = 0; i < 40; i++) {
        float height = pow((float(i) + hashFragment(i).x) / 40., 1.6);
        float brightness = computeCurtains(direction.xz * (1. + 1.25 * height) / (direction.y + .09));
        light += brightness * vec2(exp(-4.2 * height) * smoothRamp(0., .025, height), 2.6 * height * pow(1. - height, 1.9));
    }
    return 1. - exp(-light / 4.5 * smoothRamp(0., .1, direction.y));
}

vec2 computeMilkyWay(vec3 direction) {
    vec3 core = normalize(vec3(.62, .27, .74)), pole = normalize(cross(core, vec3(-.6, .62, .5)));
    vec3 clouds = sampleValueFbm(direction * 9., 6, .68), warp = sampleValueFbm(direction * 5. + 3., 5, .6);
    float latitude = dot(direction, pole), nearCore = exp(3.2 * (dot(direction, core) - 1.));
    float disk = evalGaussian(latitude / (.085 + .075 * nearCore)) * exp(.55 * clouds.x);
    float dust = evalGaussian((latitude + .04 * warp.x) / (.028 + .03 * nearCore)) * smoothRamp(-.9, .7, clouds.y)
        + .55 * smoothRamp(.1, 1., warp.y + .6 * clouds.z);
    vec2 light = vec2(disk * (.14 + .75 * nearCore), .3 * disk + .3 * evalGaussian(latitude / .27) * exp(.3 * warp.z));
    return 1. - exp(-light * exp(-dust * vec2(2.4, 1.5)) * smoothRamp(0., .16, direction.y));
}

void main() {
    vec3 direction = getViewDirection();
    fragColor = sqrt(vec4(computeAurora(direction), computeMilkyWay(direction)));
}
