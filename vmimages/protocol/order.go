package protocol

// Order is a message from the host.
type Order struct {
	Rewind  *Offsets `json:"rewind,omitempty"`  // send the logs again from here
	Stop    bool     `json:"stop,omitempty"`    // end the program, and hand over what it has written
	Release bool     `json:"release,omitempty"` // the result is stored: power off
}
