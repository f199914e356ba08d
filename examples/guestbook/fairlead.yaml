# The Bundle's spec. `hubctl apply --to` gives the targets here.
defaultNamespace: guestbook
