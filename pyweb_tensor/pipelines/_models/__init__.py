"""The architectures that `pw.pipeline` builds."""
