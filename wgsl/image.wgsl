// Resamples the centre of a texture into a tensor, with a triangle filter that widens when the image shrinks:
// PyTorch's bilinear interpolation with antialias=True. Each thread writes every channel of a pixel.

struct Settings {
  mean: vec4f,
  deviation: vec4f,
  scale: vec2f, // source pixels for each pixel of the result
  size: vec2u,
  pixel_step: u32,
  channel_step: u32,
  channels: u32,
  normalized: u32, // 0: integers from 0 to 255
}

@group(0) @binding(0) var image: texture_2d<f32>;
@group(0) @binding(1) var<storage, read> settings: Settings;
@group(0) @binding(2) var<storage, read_write> result: array<u32>;

fn resample(pixel: vec2u) -> vec4f {
  let extent = vec2f(textureDimensions(image));
  let centre = (vec2f(pixel) + 0.5 - vec2f(settings.size) / 2.0) * settings.scale + extent / 2.0;
  let radius = max(settings.scale, vec2f(1.0));
  let first = vec2u(max(centre - radius, vec2f(0.0)));
  let end = vec2u(min(ceil(centre + radius), extent));
  var sum = vec4f();
  var total = 0.0;
  for (var y = first.y; y < end.y; y++) {
    for (var x = first.x; x < end.x; x++) {
      let weights = max(1.0 - abs(vec2f(vec2u(x, y)) + 0.5 - centre) / radius, vec2f(0.0));
      sum += weights.x * weights.y * textureLoad(image, vec2u(x, y), 0);
      total += weights.x * weights.y;
    }
  }
  return sum / total;
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) thread: vec3u, @builtin(num_workgroups) groups: vec3u) {
  for (var i = thread.x; i < settings.size.x * settings.size.y; i += groups.x * 64u) {
    var colour = resample(vec2u(i % settings.size.x, i / settings.size.x));
    if (settings.channels == 1u) {
      colour.r = dot(colour.rgb, vec3f(0.299, 0.587, 0.114)); // ITU-R BT.601 luma
    }
    var words = vec4u(round(colour * 255.0));
    if (settings.normalized != 0u) {
      words = bitcast<vec4u>((colour - settings.mean) / settings.deviation);
    }
    for (var c = 0u; c < settings.channels; c++) {
      result[i * settings.pixel_step + c * settings.channel_step] = words[c];
    }
  }
}
