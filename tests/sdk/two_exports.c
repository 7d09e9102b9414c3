/* Calls two exported launchers in ways that need no GPU. */
#include <stdio.h>

#include "centre.h"
#include "reverse.h"

int main(void) {
  const int no_rows = centre_launch(NULL, NULL, NULL, 0, NULL, NULL);
  const int bad_size = centre_launch(NULL, NULL, NULL, -1, NULL, NULL);
  printf("%d %d %d\n", no_rows, bad_size, reverse_launch(NULL, NULL, NULL, NULL));
  return (int)reverse_workspace_bytes();
}
