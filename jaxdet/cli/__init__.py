"""Arguments in, one library call, a readable result out."""
