package expr

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math/rand/v2"

	"github.com/google/uuid"
)

const (
	digits  = "0123456789"
	letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	ascii   = digits + letters + " !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"
)

// randomFunctions replace Sprig's with ones that follow from Env.Seed. They are no source of secrets.
var randomFunctions = map[string]any{
	"sprig.randNumeric":  randomFrom(digits),
	"sprig.randAlpha":    randomFrom(letters),
	"sprig.randAlphaNum": randomFrom(digits + letters),
	"sprig.randAscii":    randomFrom(ascii),
	"sprig.randInt":      func(e *evaluation, from, below int) int { return from + e.random().IntN(below-from) },
	"sprig.randBytes":    func(e *evaluation, n int) string { return base64.StdEncoding.EncodeToString(e.randomBytes(n)) },
	"sprig.uuidv4":       (*evaluation).randomUUID,
	"sprig.shuffle":      (*evaluation).shuffle,
}

func (e *evaluation) random() *rand.Rand {
	if e.rand == nil {
		var seed [32]byte
		binary.LittleEndian.PutUint64(seed[:], e.Seed)
		e.rand = rand.New(rand.NewChaCha8(seed))
	}
	return e.rand
}

func randomFrom(alphabet string) func(*evaluation, int) string {
	return func(e *evaluation, n int) string {
		text := make([]byte, max(n, 0))
		for i := range text {
			text[i] = alphabet[e.random().IntN(len(alphabet))]
		}
		return string(text)
	}
}

func (e *evaluation) randomBytes(n int) []byte {
	data := make([]byte, max(n, 0))
	for i := range data {
		data[i] = byte(e.random().Uint32())
	}
	return data
}

func (e *evaluation) randomUUID() (string, error) {
	id, err := uuid.NewRandomFromReader(bytes.NewReader(e.randomBytes(len(uuid.UUID{}))))
	return id.String(), err
}

func (e *evaluation) shuffle(text string) string {
	runes := []rune(text)
	e.random().Shuffle(len(runes), func(i, j int) { runes[i], runes[j] = runes[j], runes[i] })
	return string(runes)
}
