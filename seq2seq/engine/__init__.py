"""A CPU engine for Llama-like models, built for many short replies that share their histories."""
