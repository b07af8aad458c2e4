site_name: pyweb_tensor
site_description: NumPy on the GPU, in the browser
docs_dir: ../../docs
use_directory_urls: false

nav:
  - Getting started: index.md
  - Basics:
      - Concepts: concepts.md
      - Devices: devices.md
      - NumPy scripts: numpy.md
      - SciPy: scipy.md
      - Differences from NumPy: differences.md
      - Coming from PyTorch: pytorch.md
  - Guides:
      - Training: training.md
      - Transforms: transforms.md
      - Weights: weights.md
      - Quantized weights: quantization.md
      - Pretrained models: models.md
      - ONNX: onnx.md
      - Python kernels: kernels.md
      - NumPy and other libraries: libraries.md
      - WGSL and the page's GPU: interop.md
      - BLAS: blas.md
      - Tuning: tuning.md
  - Reference:
      - API reference: api.md
      - Command line: command-line.md
      - Browser support: browser-support.md
      - WebGL2: webgl.md
      - Limits: limits.md
      - Benchmarks: benchmarks.md
      - Changelog: changelog.md # hooks.py makes it of CHANGELOG.md.
  - For maintainers:
      - Architecture: maintainers/architecture.md
      - Contributing: maintainers/contributing.md
      - Platforms: maintainers/platforms.md
      - The site: maintainers/site.md

hooks: [hooks.py]

theme:
  name: material
  custom_dir: theme
  font: false # The site hosts its own, and makes no outside request.
  logo: ../examples/shared/logo.svg
  favicon: ../examples/shared/logo.svg
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette: { scheme: default, primary: custom, accent: custom } # manual.css has light and dark.

extra:
  homepage: ../index.html
  generator: false

extra_css: [../fonts.css, ../examples/shared/theme.css, manual.css]

markdown_extensions:
  - pymdownx.highlight: { pygments_lang_class: true }
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search: { separator: '[\s\-.]+' } # With the dot, "conv2d" finds pw.conv2d.
  - mkdocstrings:
      handlers:
        python:
          paths: [../..]
          options:
            docstring_section_style: list
            filters: public
            heading_level: 3
            members_order: source
            separate_signature: true
            show_attribute_values: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

validation:
  anchors: warn
  omitted_files: warn
