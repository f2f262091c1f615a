"""Code that runs on several devices: `pmap`, meshes and partition specs."""
