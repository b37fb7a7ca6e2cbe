package sandbox

// SeatbeltArguments lets the outside tests, which need the file view, render a plan.
func SeatbeltArguments(plan Plan, options Options, proxyPort uint16, terminal string) ([]string, error) {
	rendered, err := renderProfile(plan, surroundings{proxyPort, options.HostPorts, terminal})
	if err != nil {
		return nil, err
	}
	return rendered.arguments(), nil
}
