package commands

// The names by which simulate prints its report.

func answer(c *console, value any, plain func()) error { return c.Answer(value, plain) }

func (s *session) table(rows [][]string) { s.Table(rows) }
