# Encrypted, and safe to commit. Change it with `hermes-fleet secrets`.
format: 1
key: 88393d12e70ae5d0
secrets:
  a: gAAAAABrO8T-Clq9l3HwdiIPo8sNwHqtdOry9sDrAcSVXK3Sun3PcMRgqERMoIXBGdVmtIE6c_JgGeCbLCh245Wpl3kJWOjxgdA7M3FPvKEzVAR68M_qbhWxf5oOt4Z6gZGfHyYKNnHonZOVCNwZ7k-B5uL6T9W1SA==
  b: gAAAAABrO8Qc8mqPYbAtu_0pmKpKubAzA5LIMX8tCHTaHWvv_-zTgneIIEQTkV71eAV_KMd9R1WnEHnaWcE8BGUXm8IBDHSmTA==
