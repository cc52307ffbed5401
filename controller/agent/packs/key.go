package packs

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"io"
)

// Key encrypts a checkpoint's blobs, unless it is empty. Each blob is then a random IV and its content under
// AES-CTR. That needs no MAC, since a blob is read only by a digest that the cluster has on record.
type Key []byte

func (k Key) encrypting(w io.Writer) (io.Writer, error) {
	if len(k) == 0 {
		return w, nil
	}
	iv := make([]byte, aes.BlockSize)
	_, _ = rand.Read(iv) // it never fails
	block, err := aes.NewCipher(k)
	if err != nil {
		return nil, err
	}
	_, err = w.Write(iv)
	return cipher.StreamWriter{S: cipher.NewCTR(block, iv), W: w}, err
}

func (k Key) decrypting(r io.Reader) (io.Reader, error) {
	if len(k) == 0 {
		return r, nil
	}
	iv := make([]byte, aes.BlockSize)
	block, err := aes.NewCipher(k)
	if err != nil {
		return nil, err
	}
	_, err = io.ReadFull(r, iv)
	return cipher.StreamReader{S: cipher.NewCTR(block, iv), R: r}, err
}
