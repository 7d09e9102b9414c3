# Distance and bearing on a sphere. One launch.
name: haversine
inputs: {lat: "f64[N]", lon: "f64[N]"}
scalars: {lat0: 0.9, lon0: 0.1}
sizes: {N: [10000000]}
program: |
  d = lon - lon0
  distance = 2 * arcsin(sqrt(sin((lat - lat0) / 2) ** 2 + cos(lat0) * cos(lat) * sin(d / 2) ** 2))
  bearing = arctan2(sin(d) * cos(lat), cos(lat0) * sin(lat) - sin(lat0) * cos(lat) * cos(d))
outputs: [distance, bearing]
