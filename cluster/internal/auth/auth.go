// Package auth makes a cluster's certificates and tokens.
package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
)

// NewToken returns a secret with 128 bits of chance in it.
func NewToken() string { return "pacer_" + rand.Text() }

// Hash is how a token is stored. A token cannot be guessed, so the hash need not
// be slow.
func Hash(token string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(token))) }
