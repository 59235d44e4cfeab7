/** Returns all the pages of a call that lists, in order. */
export async function everyPage<Response extends { nextPageToken: string }>(
  list: (page: { pageSize: number; pageToken: string }) => Promise<Response>,
): Promise<Response[]> {
  const pages: Response[] = [];
  do pages.push(await list({ pageSize: 0, pageToken: pages.at(-1)?.nextPageToken ?? "" }));
  while (pages.at(-1)?.nextPageToken);
  return pages;
}
