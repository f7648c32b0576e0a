package launch

// ForwardSuspend does nothing on Windows, which has no job control.
func ForwardSuspend() {}
